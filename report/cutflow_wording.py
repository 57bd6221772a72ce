"""What the terminal and the report both say about the cutflow."""

SIMULATED_DECAYS = (
    "Only the first step, all, can be a total cross section: later ones count just the decays "
    "that were simulated."
)
SKIMMED = (
    "Empty steps (–) are not known, because those samples are skimmed or estimated from data: "
    "they hold only the events near the final selection."
)
