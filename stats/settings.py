"""Everything that a user can change about the statistical model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import field
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ..common.ranges import (
    CLOSED,
    Count,
    Fraction,
    NotNegative,
    Positive,
    PositiveCount,
    Share,
)
from ..processors.states.bbll.defaults import (
    CROSS_SECTION_UNCERTAINTIES,
    INTERFERENCE,
    SHOWER_NUISANCES,
    SIGNAL_EFFICIENCY,
)
from .errors import StatsError

#: What fits a limit: our own Newton steps, or stock pyhf with its own optimiser.
Engine = Literal["newton", "pyhf"]
ConfidenceLevel = Annotated[float, Field(ge=0.5, lt=1)]
#: A relative uncertainty, of up to 100%.
Size = Annotated[float, Field(ge=0, le=1)]
_GRID = Field(min_length=2, max_length=200)

#: A limit from toys needs this many of them in the tail beyond the confidence level.
_MIN_TOYS_IN_TAIL = 5
#: `signal_events` counts at this luminosity, so that the working point is the same at any other.
REFERENCE_LUMINOSITY_FB = 3000.0


def require_confidence_level(cl: float) -> None:
    """Raise ValueError unless `cl` can be the confidence level of an upper limit."""
    if not 0.5 <= cl < 1:
        raise ValueError(f"cl must be at least 0.5 and below 1, not {cl}")


def require_enough_toys(toys: int, cl: float) -> None:
    """Raise StatsError if so few toys cannot give a limit at this confidence level."""
    needed = round(_MIN_TOYS_IN_TAIL / (1 - cl))
    if toys < needed:
        raise StatsError(f"a limit at CL {cl:g} needs at least {needed} toys, not {toys}")


@dataclass(frozen=True, config=CLOSED)
class FitOptions:
    """What a user chooses for the fit of any workspace."""

    cl: ConfidenceLevel = 0.95
    #: By default the workspace's first, and that measurement's parameter of interest.
    measurement: str | None = None
    poi: str | None = None
    #: The parameters to hold, each at a value or, for None, at its initial one.
    fix: Mapping[str, float | None] = field(default_factory=dict)
    toys: Count = 0
    seed: int = 0
    engine: Engine = "newton"

    def __post_init__(self) -> None:
        if self.toys:
            require_enough_toys(self.toys, self.cl)


@dataclass(frozen=True, config=CLOSED)
class BinningRule:
    """What every bin of every category must satisfy."""

    #: The fewest background events that a bin may expect. The asymptotic formulae need a few.
    min_background_events: Positive = 3.0
    #: The largest relative MC error that a bin's background may have.
    max_mc_error: Positive = 0.2
    #: The most bins above the working point. More would dilute β.
    max_bins_above: PositiveCount = 3
    #: The most bins below the working point.
    max_bins_below: Count = 3
    #: The edges of the score's bins, rising to 1, if you choose them by hand. Events below the
    #: first are left out of the fit.
    edges: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], _GRID] | None = None
    #: If the scores above the working point cannot be split into bins, it is lowered until they
    #: can, but keeps at most this many times the requested signal.
    max_signal_factor: Annotated[float, Field(ge=1, le=10)] = 1.0

    def __post_init__(self) -> None:
        if self.edges and (self.edges[-1] != 1 or any(a >= b for a, b in pairwise(self.edges))):
            raise ValueError("edges must rise, with no value twice, and end at 1")


@dataclass(frozen=True, config=CLOSED)
class Uncertainties:
    """Relative sizes of the fit's own nuisances other than β. Zero removes one."""

    #: The uncertainty of each background's cross section, by process. Those that you leave out keep
    #: their size.
    cross_sections: dict[str, Size] = field(default_factory=dict)
    #: The same for a background that `cross_sections` does not name.
    default_cross_section: Size = 0.30
    #: The uncertainty of the luminosity. The default is the goal for the HL-LHC.
    luminosity: Fraction = 0.01
    #: The uncertainty of the signal's predicted rate: one size, or two as `[up, down]`.
    signal_theory: Size | tuple[Size, Size] = 0.0
    #: The uncertainty of `tt` above the working point, where it is made by radiation.
    tt_shower: Fraction = 0.0
    #: Whether a background that is named like a bundled one starts with that one's size.
    bundled_sizes: bool = True
    #: You need not set this. `results.json` records here which processes you named in
    #: `cross_sections`, since each of those must be a background.
    given: tuple[str, ...] | None = None
    #: By background, the size of a [slope with the score](statistics.md#slopes) at the best scores.
    slopes: dict[str, Size] = field(default_factory=dict)
    #: The backgrounds that may have a size here although the fileset lacks them.
    optional: tuple[str, ...] = ()
    #: A factor on all [theory uncertainties](statistics.md#conventions-of-projections).
    theory_scale: Size = 1.0
    #: The nuisances of the list that count as theory too. Those from generator weights always do.
    theory: tuple[str, ...] = (*SHOWER_NUISANCES.values(), INTERFERENCE)
    #: The nuisances whose [noisy weights](statistics.md#noisy-weights) are smoothed. Those of
    #: `ShowerWeights` always are.
    smoothed: tuple[str, ...] = tuple(SHOWER_NUISANCES.values())
    #: Whether the MC errors of the bins are nuisances of the fit.
    mc_errors: bool = True
    #: By background, another name for its nuisance `xsec_NAME`. Cross sections with one name move
    #: together, also in a [combination](combination.md#which-nuisances-are-shared).
    cross_section_names: dict[str, Annotated[str, Field(pattern=r"^\w{1,40}$")]] = field(
        default_factory=dict
    )
    #: By background, what [another colour model](tracks.md#the-colour-model) does to it above the
    #: working point. One nuisance moves them all.
    colour_model: dict[str, Size] = field(default_factory=dict)

    def __post_init__(self) -> None:
        usual = CROSS_SECTION_UNCERTAINTIES if self.bundled_sizes else {}
        given = (
            process
            for process, size in self.cross_sections.items()
            if self.given is None or process in self.given or size != usual.get(process)
        )
        object.__setattr__(self, "given", tuple(sorted(given)))
        object.__setattr__(self, "cross_sections", usual | self.cross_sections)

    def cross_section(self, process: str) -> tuple[str, float]:
        """Return the name and the size of the nuisance on one background's cross section."""
        size = self.cross_sections.get(process, self.default_cross_section)
        return f"xsec_{self.cross_section_names.get(process, process)}", self.theory_scale * size

    @property
    def signal_changes(self) -> tuple[float, float]:
        """The relative change of the signal's predicted rate at +1σ and at −1σ."""
        given = self.signal_theory
        up, down = given if isinstance(given, tuple) else (given, given)
        return self.theory_scale * up, -self.theory_scale * down

    def scale_of(self, nuisance: str) -> float:
        """Return the factor on the effect of a nuisance of the list, or of one of its members."""
        return self.theory_scale if nuisance.partition(".")[0] in self.theory else 1.0

    @property
    def showers(self) -> dict[str, float]:
        """Each process's uncertainty above the working point, from a key `PROCESS_shower`."""
        keys = (key for key in vars(self) if key.endswith("_shower"))
        return {key.removesuffix("_shower"): getattr(self, key) for key in keys}

    def above_working_point(self, process: str) -> dict[str, float]:
        """Return the sizes of the nuisances that act on a background only there, by their names."""
        sizes = {f"xsec_{process}_shower": self.showers, "colour_model": self.colour_model}
        return {name: self.theory_scale * own.get(process, 0) for name, own in sizes.items()}

    def require_processes(
        self, backgrounds: Collection[str], others: Mapping[str, Collection[str]] | None = None
    ) -> None:
        """Raise StatsError if a size names none of these processes, or one of these other keys."""
        optional = set(self.optional)
        by_key = {
            "uncertainties.cross_sections": set(self.given or ()) - optional,
            "uncertainties.cross_section_names": self.cross_section_names.keys() - optional,
            "uncertainties.slopes": self.slopes.keys() - optional,
            "uncertainties.colour_model": self.colour_model.keys() - optional,
            **(others or {}),
        }
        for key, named in by_key.items():
            for process in sorted(set(named) - set(backgrounds)):
                raise StatsError(
                    f"{key} has {process!r}, but no background has that name; "
                    f"the backgrounds are {', '.join(map(repr, sorted(backgrounds)))}"
                )


@dataclass(frozen=True, config=CLOSED)
class AssumedBackground:
    """A background without events of its own, which has the shape of all the others together."""

    #: Its yield over that of the others. Zero removes it.
    share: Annotated[NotNegative, Field(le=10)]
    #: The relative uncertainty of that share.
    uncertainty: Size


@dataclass(frozen=True, config=CLOSED)
class ScanGrids:
    """The values at which the scans make fits."""

    #: The luminosities, in fb⁻¹. The run's own is added.
    luminosity_fb: Annotated[tuple[Annotated[float, Field(ge=0.001, le=1e7)], ...], _GRID] = tuple(
        map(float, (139, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000))
    )
    #: The values of the Higgs self-coupling, as multiples of the Standard Model's.
    kappa_lambda: Annotated[tuple[Annotated[float, Field(ge=-1000, le=1000)], ...], _GRID] = tuple(
        map(float, range(-12, 23))
    )
    #: The same for its coupling to the top quark. Negative values would add nothing.
    kappa_t: Annotated[tuple[Annotated[float, Field(ge=0.01, le=10)], ...], _GRID] = tuple(
        eighths / 8 for eighths in range(2, 17)
    )
    #: The values of c₂, the contact coupling of two top quarks to two Higgs bosons.
    c2: Annotated[tuple[Annotated[float, Field(ge=-1000, le=1000)], ...], _GRID] = tuple(
        eighths / 8 for eighths in range(-10, 17)
    )

    def __post_init__(self) -> None:
        for name, grid in vars(self).items():
            if any(low >= high for low, high in pairwise(grid)):
                raise ValueError(f"{name} must be in rising order, with no value twice")


@dataclass(frozen=True, config=CLOSED)
class StatsSettings:
    #: The amount of data, in fb⁻¹.
    luminosity_fb: Positive = 3000.0
    #: The relative uncertainty of the background, β.
    beta: Fraction = 0.1
    #: The confidence level of the limit.
    cl: ConfidenceLevel = 0.95
    #: The share of the selected signal that the working point keeps.
    signal_efficiency: Share = SIGNAL_EFFICIENCY
    binning: BinningRule = field(default_factory=BinningRule)
    uncertainties: Uncertainties = field(default_factory=Uncertainties)
    #: Whether the [final state's two categories](statistics.md#binning) are fitted apart.
    categories: bool = False
    #: Whether the data at high scores are used. A config file cannot set it; use `--unblind`.
    unblind: bool = False
    #: Fit pseudo-data that hold a signal of this strength.
    inject: NotNegative | None = None
    #: The number of pseudo-experiments with signal, and of those without. At 0 they run only where
    #: the events are too few for the formulae.
    toys: Count = 0
    #: The seed of the bootstrap and of the toys.
    seed: Count = 0
    #: In place of `signal_efficiency`: the signal events that the working point keeps at 3000 fb⁻¹.
    signal_events: Positive | None = None
    scans: ScanGrids = field(default_factory=ScanGrids)
    #: The optimiser with which pyhf finds the limit and the significance.
    engine: Engine = "newton"
    #: Whether the recorded data of [control regions](plots.md#the-blind-fit) are fitted while the
    #: analysis is blind.
    fit_control_regions: bool = True
    #: [Backgrounds without a sample](statistics.md#assumed-backgrounds), by name, as in
    #: `fakes = {share = 0.05, uncertainty = 0.8}`.
    assumed_backgrounds: dict[Annotated[str, Field(pattern=r"^\w{1,40}$")], AssumedBackground] = (
        field(default_factory=dict)
    )
    #: The backgrounds that are [smooth under a peak](statistics.md#a-smooth-continuum) in the
    #: regions with a `fit`, where the sidebands measure them.
    continuum: tuple[str, ...] = ()

    @property
    def assumed(self) -> dict[str, AssumedBackground]:
        """The assumed backgrounds by their process, whose name says that they are assumed."""
        listed = self.assumed_backgrounds.items()
        return {f"assumed_{name}": each for name, each in listed if each.share}

    def __post_init__(self) -> None:
        if self.signal_events is not None and self.signal_efficiency != SIGNAL_EFFICIENCY:
            raise ValueError(
                "signal_efficiency and signal_events both set the working point; give only one"
            )
        if self.inject is not None and self.unblind:
            raise ValueError("inject replaces the data, so it cannot be used with unblind")
