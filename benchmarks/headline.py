"""Writes the README, docs/combined_result.md and their figure: `make headline`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.markdown import answer, table, write_page
from hh_analysis import Analysis, combine
from hh_analysis.report.bbll.paper import KAPPA_INTERVAL
from hh_analysis.report.colours import BLUE, GREY, ORANGE, RED
from hh_analysis.report.figures.canvas import ONE_SIGMA, TWO_SIGMA, hep_style
from hh_analysis.report.saved import read_stored
from hh_analysis.report.wording import allowed_values
from hh_analysis.stats.result import Fitted, Scans
from hh_analysis.workflow.inputs.config import PRESETS

#: As `make best` has them, so that its runs serve here.
FOLDER = Path("results/best")
CHANNELS = {"hl-lhc": "two_leptons", "bbyy": "two_photons"}
DOCS = Path("docs")


@dataclass(frozen=True)
class Result:
    fit: Fitted
    scans: Scans

    @staticmethod
    def of(preset: str) -> Result:
        analysis = Analysis(PRESETS[preset], output=FOLDER / CHANNELS.get(preset, preset))
        return Result(analysis.limit(), analysis.scan())

    @staticmethod
    def combined(folders: list[Path], output: Path) -> Result:
        fit = combine(folders, output=output)
        return Result(fit, read_stored(output / "scans.json", Scans))

    def interval(self, coupling: str = "kappa") -> str:
        """Return the values that remain at 95% CL if the Standard Model holds."""
        return allowed_values(self.scans.couplings[coupling].likelihood.fitted.interval_95)


def results_table(results: Mapping[str, Result], *couplings: tuple[str, str]) -> str:
    rows = (
        [
            name,
            answer(own.fit, "expected_limit"),
            *(answer(own.fit, "significance", fit) for fit in ("with_systematics", "stat_only")),
            *(own.interval(key) for key, _ in couplings),
        ]
        for name, own in results.items()
    )
    header = "", "Limit", "Significance (σ)", "With statistics only"
    return table([*header, *(symbol for _, symbol in couplings)], rows)


def with_conventions() -> Result:
    """Halve the theory errors and drop the MC errors, as the projections of ATLAS and CMS do."""
    folder = FOLDER / "conventions"
    for preset, name in CHANNELS.items():
        config = PRESETS[preset]
        sizes = replace(config.stats.uncertainties, theory_scale=0.5, mc_errors=False)
        stats = replace(config.stats, uncertainties=sizes)
        Analysis(replace(config, stats=stats), output=folder / name).limit()
    return Result.combined([folder / name for name in CHANNELS.values()], folder / "both")


def _draw_limits(axes: Axes, results: Mapping[str, Result]) -> None:
    bands, places = np.array([r.fit.limit.expected for r in results.values()]), list(results)
    for low, colour, label in ((0, TWO_SIGMA, "±2σ"), (1, ONE_SIGMA, "±1σ")):
        left, right = bands[:, low], bands[:, -1 - low]
        axes.barh(places, right - left, 0.6, left, color=colour, label=label)
    rows = np.arange(len(places))
    axes.vlines(bands[:, 2], rows - 0.3, rows + 0.3, color="black", label="Expected")
    axes.axvline(1, color=RED, label="Standard Model")
    axes.set(xlabel="Limit on the rate at 95% CL", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(axis="y", which="both", length=0)
    axes.legend(loc="lower right")


def _draw_couplings(axes: Axes, results: Mapping[str, Result]) -> None:
    for (name, own), colour in zip(results.items(), (BLUE, ORANGE, "black"), strict=True):
        curve = own.scans.kappa.likelihood.fitted
        axes.plot(curve.values, curve.rise, color=colour, label=name)
    axes.axhline(3.84, color=GREY, linestyle="--", linewidth=1, label="95% CL")
    ends = KAPPA_INTERVAL.low, KAPPA_INTERVAL.high
    axes.plot(ends, [3.84] * 2, "*", color=RED, markersize=12, label="The paper")
    axes.set(xlabel="Higgs self-coupling κλ", ylabel="−2 Δln L", xlim=(-7, 14), ylim=(0, 14))
    axes.legend(loc="upper center", bbox_to_anchor=(0.45, 1))


def draw(results: Mapping[str, Result]) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    limits, couplings = figure.subplots(1, 2)
    _draw_limits(limits, results)
    _draw_couplings(couplings, results)
    limits.set_title("Simulation", loc="left", style="italic", size=13)
    couplings.set_title("14 TeV, 3000 fb$^{-1}$", loc="right", size=13)
    figure.savefig(DOCS / "result.png", dpi=90)


def quote(page: str, text: str) -> str:
    """Return a measured figure of the manual, so that the README cannot keep an old one."""
    if text not in (DOCS / page).read_text():
        raise SystemExit(f"docs/{page} no longer says {text!r}.")
    return text


def main() -> None:
    paper, extended, leptons, photons = map(Result.of, ("paper", "extended", *CHANNELS))
    both = Result.combined([FOLDER / name for name in CHANNELS.values()], FOLDER / "both")
    with hep_style():
        draw({"Two leptons": leptons, "Two photons": photons, "Both": both})
    best = {"`hl-lhc`, two leptons": leptons, "`bbyy`, two photons": photons, "**both**": both}
    others = {"both, with halved theory errors and no MC errors": with_conventions()}
    kappa = "kappa", "κλ"
    shared = [each.name for each in both.fit.nuisances if each.shared and len(each.parts) > 1]
    values = {"paper": paper, "extended": extended, "leptons": leptons, "both": both}
    write_page(
        DOCS / "combined_result.md",
        values | {"results": results_table(best | others, kappa, ("c2", "c₂")), "shared": shared},
    )
    presets = {"`paper`, the default": paper, "`extended`": extended} | best
    write_page(
        Path("README.md"), values | {"results": results_table(presets, kappa), "quote": quote}
    )


if __name__ == "__main__":
    main()
