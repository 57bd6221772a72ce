"""What the scans over points hand on, and the checks of one fit.

Points are the patches of a patchset, signal hypotheses, or the values of a setting.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..result import Band, BestFit, ClsScan, LikelihoodCurves, Limit, Ranking, ToyLimit

#: None where a point has no value for a label, as the SM has no resonance mass.
Value = int | float | str | None
#: The vertices of a line, in the units of the two labels.
Line = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Outcome:
    #: None without data.
    observed: float | None
    expected: Band


@dataclass(frozen=True)
class Point:
    name: str
    #: One for each of the scan's labels.
    values: tuple[Value, ...]
    #: Why the point has no result. Then `cls`, `limit` and `limit_fb` are None.
    error: str | None = None
    #: At μ = 1.
    cls: Outcome | None = None
    #: On μ.
    limit: Outcome | None = None
    #: On the cross section, where that of μ = 1 is known.
    limit_fb: Outcome | None = None
    #: The bins that decide the limit hold too little background for the asymptotic formulae.
    few_events: bool = False
    notes: tuple[str, ...] = ()
    #: If toys ran. `limit` is then theirs, and these hold its errors and the asymptotic one.
    toys: ToyLimit | None = None


@dataclass(frozen=True)
class PointScan:
    labels: tuple[str, ...]
    points: tuple[Point, ...]
    cl: float
    #: What is called observed comes from pseudo-data.
    injected: bool = False
    #: The names of the points that only some of several patchsets have.
    left_out: tuple[str, ...] = ()

    @property
    def failed(self) -> tuple[Point, ...]:
        return tuple(point for point in self.points if point.error is not None)


@dataclass(frozen=True)
class ScanAxis:
    label: str
    #: The values are spread more evenly on a logarithmic scale.
    logarithmic: bool


@dataclass(frozen=True)
class Contour:
    #: Where the limit on μ is 1. A line is closed, or it ends at the edge of the scanned points.
    lines: tuple[Line, ...]
    #: Closed outlines, which have the excluded side on their left.
    excluded: tuple[Line, ...]


@dataclass(frozen=True)
class Contours:
    observed: Contour | None
    #: In the order of a `Band`, so the first excludes most.
    expected: tuple[Contour, ...]


@dataclass(frozen=True)
class PointLayout:
    """Where the points of a scan lie."""

    #: The one or two labels that vary. Empty if the points fit on neither a line nor a plane.
    axes: tuple[ScanAxis, ...]
    #: Each point that has a place on the axes, with its coordinates, in rising order.
    placed: tuple[tuple[tuple[float, ...], Point], ...]
    #: Only with two axes.
    contours: Contours | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    label: str
    group: str
    #: After the fit. The error is from the Hessian, and None at a bound.
    value: float
    error: float | None
    #: In units of the error before the fit, and so None for a free factor.
    pull: float | None
    constraint: float | None


@dataclass(frozen=True)
class Correlations:
    names: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class GroupError:
    """What a group adds in quadrature to the error of μ."""

    group: str
    parameters: int
    #: None where the total has no lower error.
    down: float | None
    up: float


@dataclass(frozen=True)
class ChannelYields:
    name: str
    #: After the fit, by sample.
    backgrounds: dict[str, tuple[float, ...]]
    signals: dict[str, tuple[float, ...]]
    total: tuple[float, ...]
    #: From the covariance matrix, to first order.
    total_error: tuple[float, ...]
    #: Before the fit, with μ = 1.
    prefit_background: tuple[float, ...]
    prefit_signal: tuple[float, ...]
    #: None for Asimov data.
    data: tuple[float, ...] | None


@dataclass(frozen=True)
class GoodnessOfFit:
    #: −2 ln of the likelihood over that of a model which fits every bin exactly.
    statistic: float
    #: Bins less free factors, μ among them.
    degrees_of_freedom: int
    p_value: float


@dataclass(frozen=True)
class Diagnostics:
    """The checks of the fit in which μ is free."""

    #: "asimov" is the background plus the signal at μ = 1.
    fitted_to: Literal["asimov", "injected", "data"]
    best_fit: BestFit
    curves: LikelihoodCurves
    #: All that are not fixed, μ first.
    parameters: tuple[Parameter, ...]
    #: Of μ and the parameters with the strongest correlations, strongest first.
    correlations: Correlations
    #: Largest first.
    groups: tuple[GroupError, ...]
    #: All constrained nuisances together, and the error that is left without them.
    systematic: GroupError
    statistical: GroupError
    channels: tuple[ChannelYields, ...]
    #: None without recorded data, or without a degree of freedom.
    goodness_of_fit: GoodnessOfFit | None
    notes: tuple[str, ...]
    format: int = 1


@dataclass(frozen=True)
class WorkspaceScan:
    """All that `scan --workspace` finds for one signal."""

    #: Both are None if the signal can be fitted, but has no limit.
    limit: Limit | None
    cls: ClsScan | None
    ranking: Ranking
    diagnostics: Diagnostics
    measurement: str
    #: A sentence, if `limit` is None.
    why_no_limit: str | None = None


@dataclass(frozen=True)
class ConfidenceRegion:
    """The values of two parameters that a fit allows at one confidence level."""

    cl: float
    #: The −2 Δln L at its edge.
    rise: float
    #: Closed lines, which have the region on their left.
    outlines: tuple[Line, ...]


@dataclass(frozen=True)
class LikelihoodPlane:
    """The fit of two parameters of interest; `asdict` gives regions.json."""

    parameters: tuple[str, str]
    fitted_to: Literal["asimov", "data"]
    best: tuple[float, float]
    #: At 68% and at 95%.
    regions: tuple[ConfidenceRegion, ...]
    notes: tuple[str, ...]
    format: int = 1
