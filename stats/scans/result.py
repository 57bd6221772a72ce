"""What a scan over points hands on: the patches of a patchset, hypotheses or a setting's values."""

from __future__ import annotations

from dataclasses import dataclass

from ..result import Band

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


@dataclass(frozen=True)
class PointScan:
    labels: tuple[str, ...]
    points: tuple[Point, ...]
    cl: float
    #: What is called observed comes from pseudo-data.
    injected: bool = False

    @property
    def failed(self) -> tuple[Point, ...]:
        return tuple(point for point in self.points if point.error is not None)


@dataclass(frozen=True)
class Axis:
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
class Layout:
    """Where the points of a scan lie."""

    #: The one or two labels that vary. Empty if the points fit on neither a line nor a plane.
    axes: tuple[Axis, ...]
    #: Each point that has a place on the axes, with its coordinates, in rising order.
    placed: tuple[tuple[tuple[float, ...], Point], ...]
    #: Only with two axes.
    contours: Contours | None = None
