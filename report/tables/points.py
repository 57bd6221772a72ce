"""The points of a scan, and its contours, as tables."""

from __future__ import annotations

from collections.abc import Sequence

from ...stats.scans.result import Axis, Contours, Outcome, PointScan
from ..wording import percent
from .table import Cell, Table

_BAND = ("expected_minus2", "expected_minus1", "expected", "expected_plus1", "expected_plus2")
_PARTS = ("observed", *_BAND)


def _cells(outcome: Outcome | None) -> list[Cell]:
    return [None] * len(_PARTS) if outcome is None else [outcome.observed, *outcome.expected]


def points_table(scan: PointScan) -> Table:
    quantities = ["cls", "limit"] + ["limit_fb"] * any(point.limit_fb for point in scan.points)
    results = [f"{quantity}_{part}" for quantity in quantities for part in _PARTS]
    rows = [
        [
            point.name,
            *point.values,
            *(cell for quantity in quantities for cell in _cells(getattr(point, quantity))),
            point.few_events,
            point.error,
            " ".join(point.notes),
        ]
        for point in scan.points
    ]
    columns = ["name", *scan.labels, *results, "few_events", "error", "notes"]
    return Table("points", f"CLs at μ = 1, and limits at {percent(scan.cl)} CL.", columns, rows)


def contours_table(axes: Sequence[Axis], contours: Contours) -> Table:
    rows: list[list[Cell]] = [
        [name, piece, *vertex]
        for name, contour in zip(_PARTS, (contours.observed, *contours.expected), strict=True)
        for piece, line in enumerate(contour.lines if contour else ())
        for vertex in line
    ]
    columns = ["contour", "piece", *(axis.label for axis in axes)]
    return Table("contours", "Where the limit on μ is 1.", columns, rows)
