"""The cutflow, and the paper's Table 1 from our results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from report import paper
from report.saved import CutflowRow, Results
from report.table import Cell, Exact, Table
from report.wording import exact
from stats.result import Estimate


def _xsec(row: CutflowRow) -> Estimate:
    assert row.xsec_fb is not None and row.xsec_error_fb is not None, "data has no cross section"
    return Estimate(row.xsec_fb, row.xsec_error_fb)


def _cutflow_cells(row: CutflowRow, *, is_data: bool) -> list[Cell]:
    remark = "too low" if row.filtered else ""
    if is_data:
        return [row.events, None, None, remark]
    # A stated total cross section has no MC error, and so no effective count.
    stated = row.xsec_fb and not row.xsec_error_fb
    return [row.events, None if stated else row.effective_events, _xsec(row), remark]


def cutflow(results: Results) -> Table:
    rows: list[list[Cell]] = []
    complete = max(results.cutflow.values(), key=len)
    for process, own in results.cutflow.items():
        is_data = results.selection.kinds[process] == "data"
        rows += ([process, row.cut, *_cutflow_cells(row, is_data=is_data)] for row in own)
        rows += ([process, row.cut, None, None, None, "blinded"] for row in complete[len(own) :])
    caption = (
        "What is left after each cut. Events are unweighted; effective events are (Σw)²/Σw², "
        "with the copies of a hard event summed first. Errors are MC errors."
    )
    if results.filtered:
        caption += (
            " Marked rows are too low, because the samples store only events near the final "
            "selection. The last row of each process is complete; the first counts stored events."
        )
    columns = ("Process", "Cut", "Events", "Effective events", "Cross section [fb]", "Remark")
    return Table("cutflow", caption, columns, rows)


def _sum(parts: Iterable[Estimate]) -> Estimate:
    parts = list(parts)
    return Estimate(sum(p.value for p in parts), math.hypot(*(p.error for p in parts)))


def _ratio(signal: Estimate, background: Estimate, power: float, scale: float = 1) -> Estimate:
    """scale × S / B^power."""
    factor = scale / background.value**power
    from_background = power * signal.value * background.error / background.value
    return Estimate(factor * signal.value, factor * math.hypot(signal.error, from_background))


def _significance(signal: Estimate, background: Estimate) -> Estimate:
    """Eq. 11 at β = 0 and the paper's luminosity, from cross sections in fb."""
    return _ratio(signal, background, 0.5, math.sqrt(paper.LUMINOSITY_FB))


def significance_as_in_paper(results: Results) -> Estimate:
    passing = results.inference.working_point.xsec_fb
    background = _sum(passing[process] for process in results.processes("background"))
    return _significance(passing[results.inference.signal_process], background)


def table_1(results: Results) -> Table:
    def stages(name: str, members: list[str]) -> list[Estimate]:
        ends = [_sum(_xsec(results.cutflow[m][position]) for m in members) for position in (0, -1)]
        return [*ends, results.inference.working_point.xsec_fb[name]]

    def row(name: str, ours: Sequence[Cell], theirs: Sequence[float | None]) -> list[Cell]:
        quoted = [None if value is None else Exact(value) for value in theirs]
        return [name, *(cell for pair in zip(ours, quoted, strict=True) for cell in pair)]

    absent = [None] * 3
    signal_name = results.inference.signal_process
    signal = stages(signal_name, results.standard_signals)
    backgrounds = {name: stages(name, [name]) for name in results.processes("background")}
    total = [_sum(stage) for stage in zip(*backgrounds.values(), strict=True)]
    return Table(
        "table_1",
        "Cross sections in fb with MC errors, beside the paper's Table 1. Where a dataset does not "
        "state its total cross section, its first column is after decays, generator cuts and "
        "any skim. Network is above the working point, which keeps "
        f"{results.inference.working_point.signal_efficiency:.0%} of the signal (paper: "
        f"{paper.SIGNAL_FB.network / paper.SIGNAL_FB.baseline:.0%}). "
        f"α is Eq. 11 at {exact(paper.LUMINOSITY_FB)} fb⁻¹ and β = 0.",
        (
            *("Process", "No cut", "No cut (paper)", "Baseline", "Baseline (paper)"),
            *("Network", "Network (paper)"),
        ),
        [
            row(signal_name, signal, paper.SIGNAL_FB),
            *(
                row(name, backgrounds.get(name, absent), paper.BACKGROUNDS_FB.get(name, absent))
                for name in dict.fromkeys([*paper.BACKGROUNDS_FB, *backgrounds])
            ),
            row("All backgrounds", total, paper.TOTAL_BACKGROUND_FB),
            row(
                "α [σ]",
                [None, *map(_significance, signal[1:], total[1:])],
                [None, paper.BASELINE_SIGNIFICANCE, paper.SIGNIFICANCE],
            ),
            row(
                "S/B",
                [None, *(_ratio(s, b, 1) for s, b in zip(signal[1:], total[1:], strict=True))],
                [None, paper.BASELINE_SIGNAL_TO_BACKGROUND, paper.SIGNAL_TO_BACKGROUND],
            ),
        ],
    )


def selection_tables(results: Results) -> Iterator[Table]:
    yield cutflow(results)
    yield table_1(results)
