"""The cutflow, as one table of processes against cuts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...stats.result import Estimate
from ..cutflow_wording import SIMULATED_DECAYS, SKIMMED
from ..saved import Selected
from .table import Cell, Table


def _percent(part: Cell, whole: Cell) -> float | None:
    kept, before = (cell.value if isinstance(cell, Estimate) else cell for cell in (part, whole))
    if isinstance(kept, int | float) and isinstance(before, int | float) and before > 0:
        return 100 * kept / before
    return None


def _rows(
    name: str, quantity: str, left: Sequence[Cell], effective: Cell = None
) -> Iterator[list[Cell]]:
    steps = [_percent(after, before) for before, after in pairwise(left)]
    yield [name, quantity, *left, None, effective]
    yield [name, "% kept", None, *steps, _percent(left[-1], left[0]), None]


def cutflow(results: Selected) -> Table:
    cuts = [row.cut for row in max(results.cutflow.values(), key=len)]
    rows: list[list[Cell]] = []
    for kind in ("signal", "background"):
        for process in results.processes(kind):
            left = [results.xsec([process], position) for position in range(len(cuts))]
            rows += _rows(process, "fb", left, results.cutflow[process][-1].effective_events)
    total = [results.xsec(results.processes("background"), n) for n in range(len(cuts))]
    effective = (total[-1].value / total[-1].error) ** 2 if total[-1] and total[-1].error else 0.0
    if results.processes("background"):
        rows += _rows("All backgrounds", "fb", total, effective)
    for process in results.processes("data"):
        counts = [row.events for row in results.cutflow[process]]
        rows += _rows(process, "events", [*counts, *["blinded"] * (len(cuts) - len(counts))])
    sentences = [
        "What is left after each cut, with its MC error, and below it the share that this cut "
        "keeps of the one before.",
        SIMULATED_DECAYS,
        "Effective events, after all cuts, are the number of unweighted events that would give "
        "the same MC error.",
        *[SKIMMED] * results.filtered,
    ]
    columns = ("Process", "Unit", *cuts, "Overall", "Effective events")
    return Table("cutflow", " ".join(sentences), columns, rows)
