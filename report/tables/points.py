"""The points of a scan, and its contours, as tables."""

from __future__ import annotations

from collections.abc import Sequence

from ...stats.scans.result import Contours, LikelihoodPlane, Outcome, PointScan, ScanAxis
from ..wording import RESULT_LABELS, percent
from .table import Cell, Exact, Table

_BAND = ("expected_minus2", "expected_minus1", "expected", "expected_plus1", "expected_plus2")
_PARTS = ("observed", *_BAND)


def _cells(outcome: Outcome | None) -> list[Cell]:
    return [None] * len(_PARTS) if outcome is None else [outcome.observed, *outcome.expected]


def points_table(scan: PointScan) -> Table:
    quantities = ["cls", "limit"] + ["limit_fb"] * any(point.limit_fb for point in scan.points)
    results = [f"{quantity}_{part}" for quantity in quantities for part in _PARTS]
    with_toys = any(point.toys for point in scan.points)
    rows = [
        [
            point.name,
            *point.values,
            *(cell for quantity in quantities for cell in _cells(getattr(point, quantity))),
            point.few_events,
            point.error,
            " ".join(point.notes),
            *[point.toys.toys if point.toys else 0] * with_toys,
        ]
        for point in scan.points
    ]
    columns = ["name", *scan.labels, *results, "few_events", "error", "notes"]
    columns += ["toys"] * with_toys
    return Table("points", f"CLs at μ = 1, and limits at {percent(scan.cl)} CL.", columns, rows)


def points_summary(scan: PointScan) -> Table:
    """Narrow enough for a page: in fb if the points are, and without the 2σ band."""
    in_fb = all(point.limit_fb for point in scan.points if point.limit)
    seen = any(point.limit and point.limit.observed is not None for point in scan.points)
    kind, quantity = (
        RESULT_LABELS["injected" if scan.injected else "data"],
        "σ [fb]" if in_fb else "μ",
    )
    rows = []
    for point in scan.points:
        observed, _, low, median, high, _ = _cells(point.limit_fb if in_fb else point.limit)
        cls = _cells(point.cls)[0 if seen else 3]
        values = [Exact(v) if isinstance(v, float) else v for v in point.values]
        remark = "from toys" if point.toys else "too few events" * point.few_events
        remark = "failed" if point.error else remark
        rows.append([point.name, *values, *[observed] * seen, median, low, high, cls, remark])
    limits = [f"{kind} {quantity}"] * seen + [f"Expected {quantity}", "−1σ", "+1σ"]
    return Table(
        "points",
        f"Upper limits at {percent(scan.cl)} CL from the asymptotic formulae, and CLs at μ = 1.",
        ["Point", *scan.labels, *limits, f"{kind if seen else 'Expected'} CLs", "Remark"],
        rows,
    )


def regions_table(plane: LikelihoodPlane) -> Table:
    rows: list[list[Cell]] = [
        [region.cl, piece, *vertex]
        for region in plane.regions
        for piece, outline in enumerate(region.outlines)
        for vertex in outline
    ]
    return Table(
        "regions", "The outlines of the regions.", ["cl", "piece", *plane.parameters], rows
    )


def contours_table(axes: Sequence[ScanAxis], contours: Contours) -> Table:
    rows: list[list[Cell]] = [
        [name, piece, *vertex]
        for name, contour in zip(_PARTS, (contours.observed, *contours.expected), strict=True)
        for piece, line in enumerate(contour.lines if contour else ())
        for vertex in line
    ]
    columns = ["contour", "piece", *(axis.label for axis in axes)]
    return Table("contours", "Where the limit on μ is 1.", columns, rows)
