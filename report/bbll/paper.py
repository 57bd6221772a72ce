"""The numbers that arXiv:2005.11086 reports. Its limits and intervals are at 2σ, from Eq. 11."""

from typing import NamedTuple

from ..published import Published, QuotedInterval, QuotedLimit

REFERENCE = "arXiv:2005.11086"
#: Of Table 1 and Fig. 4.
LUMINOSITY_FB = 3000.0


class AfterEachStep(NamedTuple):
    """One column of Table 1."""

    no_cut: float
    baseline: float
    network: float

    @property
    def kept(self) -> float:
        """The share of the selected events that the network keeps."""
        return self.network / self.baseline


#: Table 1.
SIGNAL_FB = AfterEachStep(40.7, 0.0105, 0.0067)
BACKGROUNDS_FB = {
    "tt": AfterEachStep(953_600, 1.8568, 0.0581),
    "tw": AfterEachStep(123_200, 0.2189, 0.0180),
    "llbj": AfterEachStep(117_100, 0.0675, 0.0152),
    "tth": AfterEachStep(661.3, 0.0247, 0.0080),
    "tautaubb": AfterEachStep(29_070, 0.0246, 0.0025),
    "ttv": AfterEachStep(1_710, 0.0153, 0.0018),
    "jjllvv": AfterEachStep(48_200, 0.0101, 0.0017),
}
TOTAL_BACKGROUND_FB = AfterEachStep(*map(sum, zip(*BACKGROUNDS_FB.values(), strict=True)))

#: Table 1, at β = 0.
BASELINE_SIGNIFICANCE = 0.3876
SIGNIFICANCE = 1.13
BASELINE_SIGNAL_TO_BACKGROUND = 0.0047
SIGNAL_TO_BACKGROUND = 0.06
#: "About": the highest point of Fig. 4, right.
BEST_SIGNIFICANCE = 1.5

#: Sec. IV, on Fig. 5.
LIMITS = (
    QuotedLimit(3000.0, 0.0, 1.5),
    QuotedLimit(3000.0, 0.1, 3.7),
    QuotedLimit(3000.0, 0.3, 10.2),
    QuotedLimit(139.0, 0.1, 9.5),
    QuotedLimit(139.0, 0.3, 13.5),
)
KAPPA_INTERVAL = QuotedInterval(3000.0, 0.1, -3.0, 11.5)
RUN_2_KAPPA_INTERVAL = QuotedInterval(139.0, 0.3, -10.0, 18.0)


PUBLISHED = Published(
    "Paper",
    LUMINOSITY_FB,
    SIGNIFICANCE,
    BEST_SIGNIFICANCE,
    (TOTAL_BACKGROUND_FB.kept, SIGNAL_FB.kept),
    LIMITS,
    (KAPPA_INTERVAL, RUN_2_KAPPA_INTERVAL),
)
