"""The pulls of the nuisances, and their impact on μ."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from ...stats.result import Ranking
from ..colours import BLUE, GREY, ORANGE
from ..wording import FITTED_TO, fitted_mu
from .canvas import Entry, legend, name_rows

_MAX_SHOWN = 15


def nuisance_ranking(ranking: Ranking, conditions: str = "") -> Figure:
    shown = ranking.nuisances[:_MAX_SHOWN]
    rows, slots = np.arange(len(shown)), max(len(shown), 4)
    height = 1.65 + 0.28 * slots
    figure = Figure(figsize=(9.4, height))
    grid = {"left": 0.41, "right": 0.98, "bottom": 0.65 / height, "top": 1 - 1 / height}
    impacts, pulls = figure.subplots(1, 2, width_ratios=(2, 1), gridspec_kw=grid | {"wspace": 0.08})

    entries: list[Entry] = []
    for side, sign, colour in (("up", "+", BLUE), ("down", "−", ORANGE)):
        # Half a row each, as both sides can move μ the same way.
        places = rows + (-0.19 if side == "up" else 0.19)
        for field, when, style in (
            (f"prefit_impact_{side}", "pre-fit", {"fill": False, "edgecolor": colour}),
            (f"impact_{side}", "post-fit", {"color": colour, "linewidth": 0}),
        ):
            changes = [getattr(each, field) or 0 for each in shown]
            entries.append((impacts.barh(places, changes, 0.34, **style), f"{sign}1σ {when}"))
    values, errors = np.array([(n.pull, n.constraint) for n in shown], float).reshape(-1, 2).T
    pulls.axvspan(-1, 1, color="0.9", linewidth=0)
    pulls.errorbar(values, rows, xerr=errors, fmt="o", color="black", markersize=4, elinewidth=1.2)
    for row in rows[np.isnan(values)]:
        pulls.text(0.1, row, "free", size=10, color=GREY, va="center")

    for axes, label in ((impacts, "Change of the fitted μ"), (pulls, "Pull [pre-fit σ]")):
        reach = 1.1 * np.abs(axes.get_xlim()).max()
        axes.set(xlim=(-reach, reach), ylim=(slots - 0.4, -0.6), xlabel=label)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.locator_params("x", nbins=5, integer=axes is pulls)
    name_rows(pulls, [])
    name_rows(impacts, [each.label or each.name for each in shown], 24)
    if shown:
        legend(
            impacts, entries, loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=4, borderaxespad=0
        )
    count = f"{len(shown)} of {len(ranking.nuisances)} ranked nuisances"
    title = f"Fit to {FITTED_TO[ranking.fitted_to]}: {fitted_mu(ranking.best_fit)}\n" + "; ".join(
        filter(None, [conditions, count])
    )
    figure.text(grid["left"], 1 - 0.1 / height, title, size=12, va="top")
    return figure
