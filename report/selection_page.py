"""The page of a run without a fit: its histograms and its cutflow."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from .assembly import Painter, fill_template, pictures_in, write_look, write_tables
from .figures.distributions import Backdrop, distribution, has_data, is_drawable
from .saved import read_selected
from .settings import FigureSettings
from .tables.cutflow import cutflow


def write_selection_page(
    results_folder: Path,
    target_folder: Path,
    look: FigureSettings,
    paint: Painter,
    remark: str = "",
) -> None:
    """Write report.html, figures/ and tables/. `remark` says why there is no fit."""
    results = read_selected(results_folder)
    run = Backdrop.of(results)
    drawn = {n: each for n, each in results.distributions.items() if is_drawable(each, run)}
    figures = ((name, partial(distribution, each, run)) for name, each in drawn.items())
    paint(figures, target_folder / "figures", look)
    write_look(look, target_folder)
    table = cutflow(results)
    write_tables([table], target_folder / "tables")
    with_data = [name for name, each in drawn.items() if has_data(each, run)]
    # The user's own come first, and among them those with data.
    ranked = sorted(drawn, key=lambda name: (bool(drawn[name].plot.cut), name not in with_data))
    filled = {name.replace("/", "_"): name for name in results.selection.plots}
    page = fill_template(
        "selection.html.j2",
        pictures_in(target_folder / "figures"),
        results=results,
        tables={table.name: table},
        main=next(iter(ranked), None),
        lacks_data=bool(results.processes("data")) and (len(with_data) < len(drawn) or not drawn),
        waiting=[
            name
            for name in filled
            if name not in results.distributions and results.ranked_backgrounds
        ],
        remark=remark,
    )
    (target_folder / "report.html").write_bytes(page.encode(errors="replace"))
