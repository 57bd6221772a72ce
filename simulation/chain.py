"""Builds and runs the native program that showers hard events and simulates the detector."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template

from simulation.constants import COVERAGE, TAG_RATE
from simulation.definitions import Process, Slice
from simulation.generators import Generators

NATIVE = Path(__file__).parent / "native"
CARDS = Path(__file__).parent / "cards"

PILE_UP_EVENTS = 20_000
PILE_UP_SEED = 1
#: Particles further forward cannot reach a jet, a track or an isolation cone within |η| < 2.5.
PILE_UP_MAX_ETA = 3.4


def _program(generators: Generators, name: str) -> Path:
    libraries = ("Delphes", "pythia8", "Core", "Tree", "RIO", "MathCore", "Physics")
    return generators.compiled(NATIVE / f"{name}.cc", libraries)


def pile_up_file(
    generators: Generators, events: int = PILE_UP_EVENTS, max_eta: float = PILE_UP_MAX_ETA
) -> Path:
    arguments = [events, PILE_UP_SEED, max_eta, "events.pileup"]

    def collide(folder: Path, log: Path) -> None:
        generators.run([_program(generators, "minimum_bias"), *arguments], folder, log)

    recipe = f"{arguments}{(NATIVE / 'minimum_bias.cc').read_text()}"
    return generators.built("pile-up", recipe, collide) / "events.pileup"


def detector_changes() -> str:
    return Template((CARDS / "detector.tcl").read_text()).substitute(
        jet_pt=COVERAGE["jet_pt"],
        tag_rates=" ".join(f"{flavour} {rate}" for flavour, rate in TAG_RATE.items()),
    )


def shower_card(process: Process, piece: Slice, seed: int) -> str:
    lines: Sequence[str] = [
        f"Random:seed = {seed}",
        f"Sampling:copies = {piece.copies}",
        f"Sampling:density = {piece.density}",
        f"Sampling:passes = {piece.passes}",
        *process.pythia,
        *piece.pythia,
    ]
    return (CARDS / "shower.cmnd").read_text() + "\n".join(lines) + "\n"


def shower_and_detect(
    generators: Generators, folder: Path, *, shower: str, detector: str, pile_up: Path
) -> Path:
    """Turn `folder/events.lhe` into the ROOT file that is returned."""
    stock = generators.tools / "cards"
    # Delphes looks for what a card sources beside that card.
    shutil.copy(stock / "trackResolutionATLAS.tcl", folder)
    (folder / "MinBias.pileup").symlink_to(pile_up.resolve())
    (folder / "detector.tcl").write_text(
        (stock / "delphes_card_ATLAS_PileUp.tcl").read_text() + detector
    )
    (folder / "shower.cmnd").write_text(shower)
    arguments = ["events.lhe", "shower.cmnd", "./detector.tcl", "detector.root"]
    generators.run([_program(generators, "chain"), *arguments], folder, folder / "log")
    return folder / "detector.root"
