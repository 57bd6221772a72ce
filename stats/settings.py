"""Everything that a user can change about the statistical model."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, get_args

from .errors import StatsError

#: What fits a limit: our own Newton steps, or stock pyhf with its own optimiser.
Engine = Literal["newton", "pyhf"]

#: A limit from toys needs this many of them in the tail beyond the confidence level.
_MIN_TOYS_IN_TAIL = 5
#: The signal kept by the paper's working point: 0.0067 of 0.0105 fb (Table 1).
PAPER_EFFICIENCY = 0.64
#: `signal_events` counts at this luminosity, so that the working point is the same at any other.
REFERENCE_LUMINOSITY_FB = 3000.0

#: Relative uncertainties of the backgrounds' cross sections.
CROSS_SECTION_UNCERTAINTIES = {
    # The largest background: β is its normalisation uncertainty.
    "tt": 0.0,
    # Rounded sizes of the scale and PDF uncertainties of NLO predictions.
    "tth": 0.10,
    "ttv": 0.15,
    "zh": 0.10,
    # Gluon fusion with two b jets is poorly known.
    "bbh": 0.50,
    # Leading order times an assumed K factor.
    "tw": 0.30,
    "llbj": 0.30,
    "tautaubb": 0.30,
    "jjllvv": 0.30,
}


def _require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {rule}, not {value}")


def _require_positive(name: str, value: float) -> None:
    _require(0 < value < math.inf, name, value, "positive and finite")


def _require_fraction(name: str, value: float) -> None:
    _require(0 <= value < 1, name, value, "a fraction, at least 0 and below 1")


def _require_count(name: str, value: int, minimum: int) -> None:
    holds = isinstance(value, int) and value >= minimum
    _require(holds, name, value, f"a whole number, at least {minimum}")


def require_confidence_level(cl: float) -> None:
    """Raise ValueError unless `cl` can be the confidence level of an upper limit."""
    _require(0.5 <= cl < 1, "cl", cl, "at least 0.5 and below 1")


def require_enough_toys(toys: int, cl: float) -> None:
    """Raise StatsError if so few toys cannot give a limit at this confidence level."""
    needed = round(_MIN_TOYS_IN_TAIL / (1 - cl))
    if toys < needed:
        raise StatsError(f"a limit at CL {cl:g} needs at least {needed} toys, not {toys}")


def _require_engine(engine: str) -> None:
    _require(engine in get_args(Engine), "engine", engine, " or ".join(get_args(Engine)))


@dataclass(frozen=True)
class FitOptions:
    """What a user chooses for the fit of any workspace."""

    cl: float = 0.95
    #: By default the workspace's first, and that measurement's parameter of interest.
    measurement: str | None = None
    poi: str | None = None
    #: The parameters to hold, each at a value or, for None, at its initial one.
    fix: Mapping[str, float | None] = field(default_factory=dict)
    toys: int = 0
    seed: int = 0
    engine: Engine = "newton"

    def __post_init__(self) -> None:
        require_confidence_level(self.cl)
        _require_count("toys", self.toys, 0)
        _require_engine(self.engine)
        if self.toys:
            require_enough_toys(self.toys, self.cl)


@dataclass(frozen=True)
class BinningRule:
    """What every bin of every category must satisfy."""

    #: Expected background events. Asymptotic formulae need a few.
    min_background_events: float = 3.0
    #: Relative MC error of the background.
    max_mc_error: float = 0.2
    #: Above the working point. More bins would dilute β.
    max_bins_above: int = 3
    max_bins_below: int = 3

    def __post_init__(self) -> None:
        _require_positive("min_background_events", self.min_background_events)
        _require_positive("max_mc_error", self.max_mc_error)
        _require_count("max_bins_above", self.max_bins_above, 1)
        _require_count("max_bins_below", self.max_bins_below, 0)


@dataclass(frozen=True)
class Uncertainties:
    """Relative sizes of the normalisation nuisances other than β. Zero removes one."""

    #: By process. Those that are left out keep their `CROSS_SECTION_UNCERTAINTIES`.
    cross_sections: dict[str, float] = field(default_factory=dict)
    #: For a background that `cross_sections` does not name.
    default_cross_section: float = 0.30
    #: The goal for the HL-LHC.
    luminosity: float = 0.01
    signal_theory: float = 0.0
    #: Of `tt` above the working point, where it is made by radiation.
    tt_shower: float = 0.0
    #: The processes in `cross_sections` that the user named, each of which must be a background.
    #: `results.json` lists the built-in sizes too, and tells them apart by this record.
    given: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        given = (
            process
            for process, size in self.cross_sections.items()
            if self.given is None
            or process in self.given
            or size != CROSS_SECTION_UNCERTAINTIES.get(process)
        )
        object.__setattr__(self, "given", tuple(sorted(given)))
        merged = CROSS_SECTION_UNCERTAINTIES | self.cross_sections
        object.__setattr__(self, "cross_sections", merged)
        for process, size in merged.items():
            _require_fraction(f"cross_sections.{process}", size)
        _require_fraction("default_cross_section", self.default_cross_section)
        _require_fraction("luminosity", self.luminosity)
        _require_fraction("signal_theory", self.signal_theory)
        _require_fraction("tt_shower", self.tt_shower)

    def require_processes(self, backgrounds: Collection[str]) -> None:
        """Raise StatsError if the user gave a size for none of these processes."""
        for process in self.given or ():
            if process not in backgrounds:
                raise StatsError(
                    f"uncertainties.cross_sections has {process!r}, but no background has that "
                    f"name; the backgrounds are {', '.join(map(repr, sorted(backgrounds)))}"
                )


@dataclass(frozen=True)
class ScanGrids:
    """The values at which the scans make fits."""

    #: From Run 2 to beyond the HL-LHC. The run's own luminosity is added.
    luminosity_fb: tuple[float, ...] = tuple(
        map(float, (139, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000))
    )
    kappa_lambda: tuple[float, ...] = tuple(map(float, range(-10, 21)))
    #: Only the sign of κλ κt matters, so negative values would add nothing.
    kappa_t: tuple[float, ...] = tuple(eighths / 8 for eighths in range(2, 17))

    def __post_init__(self) -> None:
        for name, grid in vars(self).items():
            _require(2 <= len(grid) <= 200, name, f"{len(grid)}", "a list of 2 to 200 values")
            rising = all(low < high for low, high in pairwise(grid))
            _require(rising, name, list(grid), "in rising order, with no value twice")
        for name, low, high in (
            ("luminosity_fb", 0.001, 1e7),
            ("kappa_lambda", -1000, 1000),
            ("kappa_t", 0.01, 10),
        ):
            for value in getattr(self, name):
                _require(low <= value <= high, name, value, f"between {low:g} and {high:g}")


@dataclass(frozen=True)
class StatsSettings:
    luminosity_fb: float = 3000.0
    #: Relative uncertainty of the background, as in the paper's Eq. 11.
    beta: float = 0.1
    cl: float = 0.95
    #: The share of the selected signal that the working point keeps.
    signal_efficiency: float = PAPER_EFFICIENCY
    binning: BinningRule = field(default_factory=BinningRule)
    uncertainties: Uncertainties = field(default_factory=Uncertainties)
    #: Fit eμ apart from ee and μμ.
    categories: bool = False
    unblind: bool = False
    #: Fit pseudo-data with this signal strength.
    inject: float | None = None
    #: Pseudo-experiments with signal, and as many without. At 0 they run only where needed.
    toys: int = 0
    #: Of the bootstrap and the toys.
    seed: int = 0
    #: In place of `signal_efficiency`: the signal events kept at `REFERENCE_LUMINOSITY_FB`.
    signal_events: float | None = None
    scans: ScanGrids = field(default_factory=ScanGrids)
    #: The optimiser with which pyhf finds the limit and the significance.
    engine: Engine = "newton"

    def __post_init__(self) -> None:
        _require_positive("luminosity_fb", self.luminosity_fb)
        _require_fraction("beta", self.beta)
        require_confidence_level(self.cl)
        efficiency = self.signal_efficiency
        _require(0 < efficiency <= 1, "signal_efficiency", efficiency, "above 0 and at most 1")
        if self.signal_events is not None:
            _require_positive("signal_events", self.signal_events)
            if efficiency != PAPER_EFFICIENCY:
                raise ValueError(
                    "signal_efficiency and signal_events both set the working point; give only one"
                )
        _require_count("toys", self.toys, 0)
        _require_count("seed", self.seed, 0)
        _require_engine(self.engine)
        if self.inject is not None:
            _require(0 <= self.inject < math.inf, "inject", self.inject, "finite and at least 0")
            if self.unblind:
                raise ValueError("inject replaces the data, so it cannot be used with unblind")
