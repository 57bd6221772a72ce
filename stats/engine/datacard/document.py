"""A datacard with its histograms and wildcards filled in. It is plain JSON, to reach any worker."""

from __future__ import annotations

from typing import Literal, TypedDict

from .formula import Formula

#: The key under which a workspace in memory holds a list of cards.
CARDS = "datacards"
#: Combine's name for the signal strength.
POI = "r"


class Parameter(TypedDict):
    constraint: Literal["none", "gaussian", "poisson"]
    #: A Gaussian constraint has its mean here.
    initial: float
    #: None where there is no bound.
    bounds: tuple[float | None, float | None]
    #: The Gaussian's widths below and above its mean, or twice the Poisson's observed events.
    numbers: tuple[float, float]


class Morph(TypedDict):
    """The histograms of one shape uncertainty."""

    down: list[float]
    up: list[float]
    #: They are reached when the nuisance is ±1 divided by this.
    strength: float


class Process(TypedDict):
    name: str
    is_signal: bool
    nominal: list[float]
    #: The MC errors. They are None without a histogram.
    errors: list[float] | None
    #: The factors on the total when a nuisance is −1 and +1.
    kappas: dict[str, tuple[float, float]]
    morphs: dict[str, Morph]
    #: Further factors on the total.
    factors: list[Formula]


class McStats(TypedDict):
    """The settings of `autoMCStats`."""

    threshold: float
    include_signal: bool
    #: Whether a shape's change of the total is split off as a log-normal.
    splits_shapes: bool


class Channel(TypedDict):
    name: str
    observed: list[float] | None
    processes: list[Process]
    mc_stats: McStats | None


class Card(TypedDict):
    name: str
    channels: list[Channel]
    parameters: dict[str, Parameter]
    groups: dict[str, list[str]]
    #: A comment says that the observations are the expected background.
    marked_asimov: bool
    #: A comment says that only the control regions hold data.
    marked_blind: bool


def unit_gaussian(reach: float) -> Parameter:
    """Return a nuisance of 0 ± 1 that stays within ±`reach`."""
    return Parameter(constraint="gaussian", initial=0, bounds=(-reach, reach), numbers=(1, 1))


def free(initial: float, lower: float | None, upper: float | None) -> Parameter:
    """Return a parameter without a constraint."""
    return Parameter(constraint="none", initial=initial, bounds=(lower, upper), numbers=(0, 0))


def poisson_factor(events: float) -> Parameter:
    """Return a factor on a yield that was estimated from these events, or from one if none."""
    lowest = 1e-10 if events else 0
    return Parameter(
        constraint="poisson", initial=1, bounds=(lowest, None), numbers=(events, events)
    )
