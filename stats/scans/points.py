"""The results of a scan's points, and their places on a line or in a plane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..engine.asymptotics import band
from ..limits import Exclusion
from .contours import contours_of
from .result import Outcome, Point, PointLayout, PointScan, ScanAxis, Value

#: Values that span less than this factor stay on a linear scale.
_LOGARITHMIC_SPAN = 20


def point_of(
    name: str, values: Sequence[Value], exclusion: Exclusion, xsec_fb: float | None = None
) -> Point:
    """`xsec_fb` is the cross section that μ = 1 stands for."""
    limit = exclusion.limit
    point = Point(
        name,
        tuple(values),
        cls=Outcome(exclusion.cls_observed, exclusion.cls_expected),
        limit=Outcome(limit.observed, limit.expected),
        few_events=exclusion.few_events,
        notes=limit.notes,
    )
    if (toys := limit.toys) and toys.expected_band:
        cls = Outcome(toys.cls_observed, toys.cls_expected) if toys.cls_expected else point.cls
        point = replace(point, cls=cls, limit=Outcome(toys.observed, toys.expected_band), toys=toys)
    if xsec_fb is None:
        return point
    observed = None if limit.observed is None else limit.observed * xsec_fb
    expected = band(lambda sigma: limit.expected[int(sigma) + 2] * xsec_fb)
    return replace(point, limit_fb=Outcome(observed, expected))


def _is_logarithmic(values: Floats) -> bool:
    def widest_gap(rising: Floats) -> float:
        return float(np.diff(rising).max() / np.ptp(rising))

    distinct = np.unique(values)
    if not 0 < _LOGARITHMIC_SPAN * distinct[0] <= distinct[-1]:
        return False
    return widest_gap(np.log(distinct)) < widest_gap(distinct)


def layout_of(scan: PointScan) -> PointLayout:
    """Labels that never change are no axes, and a point that lacks a value has no place."""
    varying = [
        index
        for index in range(len(scan.labels))
        if len({point.values[index] for point in scan.points} - {None}) > 1
    ]
    nowhere = PointLayout((), ())
    if len(varying) not in (1, 2):
        return nowhere
    by_place: dict[tuple[float, ...], Point] = {}
    for point in scan.points:
        values = [point.values[index] for index in varying]
        if None in values:
            continue
        place = tuple(float(v) for v in values if isinstance(v, int | float))
        if len(place) < len(values) or place in by_place:
            return nowhere
        by_place[place] = point
    if sum(point.limit is not None for point in by_place.values()) <= len(varying):
        return nowhere

    columns = np.array(list(by_place)).T
    if not np.ptp(columns, axis=1).all():
        return nowhere
    axes = tuple(
        ScanAxis(scan.labels[index], _is_logarithmic(column))
        for index, column in zip(varying, columns, strict=True)
    )
    placed = tuple(sorted(by_place.items()))
    if len(axes) == 1:
        return PointLayout(axes, placed)
    contours = contours_of(axes, {at: p.limit for at, p in placed if p.limit is not None})
    return nowhere if contours is None else PointLayout(axes, placed, contours)
