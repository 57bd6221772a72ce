"""Writes docs/two_photons_result.md and its figure: `make two-photons`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.closure import core_seconds
from benchmarks.markdown import seeds_table, table, write_page
from benchmarks.yields import Yield, in_regions
from hh_analysis import Analysis, BoostedTrees, Feature, load_config
from hh_analysis.models.result import ScoredDataset, Scores
from hh_analysis.processors.settings import Variations
from hh_analysis.processors.states.bbyy.defaults import CONTINUUM, SINGLE_HIGGS_UNCERTAINTIES
from hh_analysis.report.figures.canvas import hep_style
from hh_analysis.simulation.shards import records_in
from hh_analysis.stats.result import Category, Inference
from hh_analysis.stats.sensitivity import sensitivity
from hh_analysis.workflow.inputs.config import PRESETS
from hh_analysis.workflow.inputs.fileset import bundle

FOLDER = Path("results/two_photons")
PAGE = Path("docs/two_photons_result.md")
BBYY = PRESETS["bbyy"]
UNVARIED = replace(BBYY, variations=Variations(0, 0))
LUMINOSITY_FB = BBYY.stats.luminosity_fb
SINGLE_HIGGS = tuple(SINGLE_HIGGS_UNCERTAINTIES)
#: The processes with fake photons, and how many an event has.
FAKES = {"yj": 1, "bbjj": 2, "tty": 1, "tt_ee": 2}
#: The bins of m_γγ under the peak, in GeV.
PEAK = (120, 130)
#: The cuts of ATL-PHYS-PUB-2017-001, and its yields by the starts of our datasets' names.
ATLAS_CUTS = {
    "m_yy": {"above": 122, "below": 128},
    "m_bb": {"above": 100, "below": 150},
    "pt_yy": {"above": 80},
    "pt_bb": {"above": 80},
}
ATLAS_YIELDS = {
    "hh": (("hh",), 9.5),
    "bb̄γγ": (("yy_bb",), 22),
    "cc̄γγ": (("yy_cc",), 8),
    "bb̄jγ": (("yj_bb",), 23),
    "tt̄h": (("tth",), 8),
    "Zh": (("zh",), 5),
    "γγ with a light parton": (("yy_light", "yy_bj"), ""),
    "gluon fusion": (("ggh",), ""),
    "all background": ((*CONTINUUM, *SINGLE_HIGGS), 91),
}


def in_order(inference: Inference, scores: Scores) -> list[Category]:
    """Return the categories in the order of the preset's regions, which ends with the best."""
    by_name = {each.name: each for each in inference.categories}
    return [by_name[region.name] for region in scores.regions]


def summed(category: Category, processes: Iterable[str]) -> np.ndarray:
    return np.sum([category.backgrounds[name].values for name in processes], axis=0)


def scaled(scores: Scores, factor: Callable[[str], float]) -> Scores:
    """Return the scores with the weights of each process multiplied by its factor."""

    def changed(dataset: ScoredDataset) -> ScoredDataset:
        by, tables = factor(dataset.process), dataset.variations.items()
        return replace(dataset, variations={n: replace(e, weight=by * e.weight) for n, e in tables})

    return replace(scores, datasets=tuple(map(changed, scores.datasets)))


def assumptions_table(scores: Scores) -> str:
    sizes = BBYY.stats.uncertainties
    known = replace(sizes, cross_sections=sizes.cross_sections | {"ggh_yy": 0})
    projected = replace(sizes, mc_errors=False, theory_scale=0.5)
    more_fakes = scaled(scores, lambda process: 4 if process in FAKES else 1)
    fewer_photons = scaled(scores, lambda process: (68 / 95) ** (2 - FAKES.get(process, 0)))
    changed = {
        "no uncertainty on gluon fusion": (scores, known),
        "four times as many events with fakes": (more_fakes, sizes),
        "68% of the real photons found, for 95%": (fewer_photons, sizes),
        "no MC errors, and halved theory errors": (scores, projected),
    }
    rows = []
    for label, (events, own) in changed.items():
        found = sensitivity(events, replace(BBYY.stats, uncertainties=own), kappa=False)
        answers = found.significance, found.expected_limit
        rows.append([label, *(f"{each.with_systematics:.2f}" for each in answers)])
    return table(["The full model, with", "Significance (σ)", "Limit"], rows)


def regions_table(inference: Inference, scores: Scores) -> str:
    rows = []
    for own in in_order(inference, scores):
        under = (np.array(own.edges[:-1]) >= PEAK[0]) & (np.array(own.edges[1:]) <= PEAK[1])
        parts = own.signal.values, *(summed(own, p) for p in (SINGLE_HIGGS, ["ggh_yy"], CONTINUUM))
        continuum, fakes = (in_regions(scores, p, [own.name])[0] for p in (CONTINUUM, FAKES))
        counts = (f"{under @ each:.1f}" for each in parts)
        share = f"{fakes.value / continuum.value:.0%}"
        rows.append([f"`{own.name}`", *counts, share, f"{continuum.effective:.0f}"])
    header = "Region", "hh", "One Higgs boson", "Its gluon fusion", "Continuum"
    return table([*header, "Its fakes", "Its effective events"], rows)


def shape_cells(scores: Scores, regions: Collection[str]) -> list[str]:
    """Return the continuum's mean mass and its share under the peak."""
    whole, mass = in_regions(scores, CONTINUUM, regions)
    factors = mass, 100 * ((mass > PEAK[0]) & (mass < PEAK[1]))
    return [whole.times(each).over(whole) for each in factors]


def shapes_table(scores: Scores) -> str:
    names = [region.name for region in scores.regions]
    rows = [["all", *shape_cells(scores, names)]]
    rows += [[f"`{name}`", *shape_cells(scores, [name])] for name in names]
    told = [BoostedTrees(), Feature("m_yy", lambda events: events.yy.mass)]
    carved = Analysis(UNVARIED, definition=told, output=FOLDER / "told").score()
    rows.append([f"`{names[-1]}`, of trees that know m_γγ", *shape_cells(carved, names[-1:])])
    return table(["Region", "Mean m_γγ (GeV)", f"Share from {PEAK[0]} to {PEAK[1]} GeV (%)"], rows)


def atlas_table() -> str:
    config = replace(load_config(preset="bbyy", cuts=ATLAS_CUTS), variations=Variations(0, 0))
    datasets = Analysis(config, output=FOLDER / "atlas").select().datasets
    rows = []
    for name, (starts, theirs) in ATLAS_YIELDS.items():
        ours = Yield.selected(d for d in datasets if d.name.startswith(starts))
        rows.append([name, ours.times(LUMINOSITY_FB), theirs])
    return table(["Events", "Ours", "ATLAS"], rows)


def draw_masses(inference: Inference, scores: Scores) -> None:
    """Draw m_γγ in the two best regions."""
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    for axes, own in zip(figure.subplots(1, 2), in_order(inference, scores)[-2:], strict=True):
        edges, smooth = np.array(own.edges), summed(own, CONTINUUM)
        background = smooth + summed(own, SINGLE_HIGGS)
        axes.stairs(background + own.signal.values, edges, fill=True, color="#e42536", label="hh")
        axes.stairs(background, edges, fill=True, color="#964a8b", label="One Higgs boson")
        axes.stairs(smooth, edges, fill=True, color="#92dadd", label="Continuum, as fitted")

        whole, mass = in_regions(scores, CONTINUUM, [own.name])
        place = np.digitize(mass, edges[::2]) - 1
        bins = [whole.times(place == n) for n in range(len(edges) // 2)]
        # Each point stands for two bins.
        values, errors = LUMINOSITY_FB / 2 * np.array([(b.value, b.error) for b in bins]).T
        axes.errorbar(edges[1::2], values, errors, fmt="ko", label="As simulated")
        axes.set(xlim=edges[[0, -1]], ylim=(0, None), xlabel="m(γγ) [GeV]")
        axes.set_title(own.name, loc="right", size=15)
    figure.axes[0].set_ylabel("Events in 2.5 GeV")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(PAGE.with_name("two_photons.png"), dpi=90)


def main() -> None:
    analysis = Analysis(BBYY, output=FOLDER)
    inference, scans, scores = analysis.limit(), analysis.scan(), analysis.score()
    retrained = (
        Analysis(
            replace(BBYY, network=replace(BBYY.network, seed=seed)), output=FOLDER / f"seed_{seed}"
        ).score()
        for seed in (1, 2)
    )
    seeds = [sensitivity(each, BBYY.stats, kappa=False) for each in (scores, *retrained)]
    records = records_in(bundle("bbyy").parent)
    with hep_style():
        draw_masses(inference, scores)
    values = {
        "result": seeds_table(inference, seeds, ("stat_only", "with_systematics")),
        "assumptions": assumptions_table(scores),
        "scans": scans,
        "regions": regions_table(inference, scores),
        "shapes": shapes_table(scores),
        "atlas": atlas_table(),
        "hours": core_seconds(records.values()) / 3600,
        "megabytes": sum(path.stat().st_size for path in records) / 1e6,
    }
    write_page(PAGE, values)


if __name__ == "__main__":
    main()
