"""Writes docs/validation.md: `make validation`."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from benchmarks import flavour_cone
from benchmarks.closure import core_seconds, ratio
from benchmarks.markdown import table
from benchmarks.yields import Yield
from hh_analysis.models.result import Scores
from hh_analysis.processors.result import CutflowRow, Selection
from hh_analysis.processors.settings import Variations
from hh_analysis.processors.states.bbll.defaults import FEATURE_COLUMNS
from hh_analysis.report.bbll import paper
from hh_analysis.report.wording import with_error
from hh_analysis.simulation.shards import records_in
from hh_analysis.stats.model.binning import requested_cut
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.result import Inference
from hh_analysis.workflow.inputs.config import PRESETS, Config
from hh_analysis.workflow.inputs.fileset import bundle
from hh_analysis.workflow.pipeline import Analysis

FOLDER = Path("simulated/validation")
PAGE = Path("docs/validation.md")
PAPER = {"hh": paper.SIGNAL_FB, **paper.BACKGROUNDS_FB}
#: From an independent simulation of 6,000 events each, with no sampling, slice or forced tag.
BRUTE_FORCE_FB = {
    ("hh", "two_b_jets"): (0.152, 0.005),
    ("hh", "two_leptons"): (0.0197, 0.0019),
    ("hh", "m_bb"): (0.0042, 0.0009),
    ("tt", "two_b_jets"): (16_100, 500),
    ("tt", "two_leptons"): (2_110, 190),
}
#: The background above the working point of `paper`, in skimmed shards alone.
EFFECTIVE_BEFORE = 143


def unvaried(preset: str) -> Config:
    """With all events, and only as they were simulated."""
    return replace(PRESETS[preset], variations=Variations(0, 0), leave_out_development=False)


@dataclass(frozen=True)
class Bundle:
    selection: Selection
    scores: Scores
    inference: Inference
    records: Mapping[Path, Mapping]
    #: As the preset asks for it, even where the fit has lowered it.
    working_point: float

    @staticmethod
    def of(preset: str) -> Bundle:
        analysis = Analysis(unvaried(preset), output=FOLDER / preset)
        records = records_in(bundle(preset).parent)
        scores = analysis.score()
        cut = requested_cut(samples_of(scores).signal.nominal, analysis.config.stats)
        return Bundle(analysis.select(), scores, analysis.limit(), records, cut)

    def above(self, *names: str, cut: float | None = None) -> Yield:
        """Of these processes, datasets or kinds; by default above the working point."""
        cut = self.working_point if cut is None else cut
        return above(self.scores, cut, *names)


def above(scores: Scores, cut: float, *names: str) -> Yield:
    return Yield.scored((d for d in scores.datasets if {d.process, d.name, d.kind} & {*names}), cut)


def seconds(records: Mapping[Path, Mapping], processes: Sequence[str]) -> float:
    return core_seconds(record for path, record in records.items() if path.parent.name in processes)


def in_fb(row: CutflowRow) -> str:
    return with_error(row.xsec_fb, row.xsec_error_fb) if row.events else "no event"


def cutflow(selection: Selection) -> str:
    rows = []
    for pair in zip(selection.cutflow["hh"][1:], selection.cutflow["tt"][1:], strict=True):
        rows.append([f"`{pair[0].cut}`"])
        for name, row in zip(("hh", "tt"), pair, strict=True):
            reference = BRUTE_FORCE_FB.get((name, row.cut))
            error = f"{row.xsec_error_fb / row.xsec_fb:.1%}"
            rows[-1] += [in_fb(row), error, with_error(*reference) if reference else ""]
    return table(["fb", "hh", "Error", "Brute force", "tt̄", "Error", "Brute force"], rows)


def table_1(own: Bundle) -> str:
    rows = []
    for name, quoted in PAPER.items():
        first, *_, last = own.selection.cutflow[name]
        totals = f"{first.xsec_fb:,.1f}", f"{quoted.no_cut:,.1f}"
        rows.append([f"`{name}`", *totals, in_fb(last), quoted.baseline])
        rows[-1] += [own.above(name), quoted.network]
    return table(["fb", "No cut", "paper", "After cuts", "paper", "After MPNN", "paper"], rows)


def signal_steps() -> str:
    """The signal alone, under the cuts that the paper may really have used."""
    fileset, folder = FOLDER / "signal.json", bundle("paper").parent
    datasets = {
        name: {**dataset, "files": [str(folder / file) for file in dataset["files"]]}
        for name, dataset in json.loads(bundle("paper").read_text()).items()
        if dataset["metadata"]["signal"]
    }
    fileset.write_text(json.dumps(datasets))
    steps = {
        "the paper's text": {},
        "leptons above 20 GeV, not 25": {"leading_lepton_pt": 20.0, "second_lepton_pt": 20.0},
        "the two leading *b-tagged* jets": {"b_jets": "tagged"},
    }
    rows, config, before = [], Config(), None
    for name, changes in steps.items():
        config = replace(config, selection=replace(config.selection, **changes))
        selection = Analysis(config, fileset=fileset, output=FOLDER / "signal").select()
        after = Yield.selected(selection.datasets)
        rows.append([name, after.over(before) if before else "", after])
        before = after
    rows.append(["the paper's Table 1", "", paper.SIGNAL_FB.baseline])
    return table(["Step", "Factor", "hh after cuts (fb)"], rows)


def detectors(own: Selection) -> str:
    other = Analysis(fileset=bundle("hl-lhc"), output=FOLDER / "paper-cuts").select()
    pairs = {name: (own.cutflow[name][-1], other.cutflow[name][-1]) for name in PAPER}
    rows = ([f"`{name}`", in_fb(a), in_fb(b), ratio(b, a)] for name, (a, b) in pairs.items())
    return table(["fb", "`paper`", "`hl-lhc`", "Ratio"], rows)


def sizes(own: Bundle) -> str:
    rows, variance = [], own.above("background").error ** 2
    for name, (*_, last) in own.selection.cutflow.items():
        best = own.above(name)
        share = "" if name.startswith("hh") else f"{best.error**2 / variance:.0%}"
        rows.append([f"`{name}`", in_fb(last), f"{last.events:,}", f"{last.effective_events:,.0f}"])
        rows[-1] += [best, f"{best.effective:,.0f}", share]
        rows[-1] += [f"{seconds(own.records, [name]) / 60:.0f}"]
    header = ["", "Selected (fb)", "Events", "Effective", "Above (fb)", "Effective"]
    return table([*header, "Share of the variance", "Core-minutes"], rows)


def bins(own: Bundle) -> str:
    backgrounds = [d.variations["nominal"] for d in own.scores.datasets if d.kind == "background"]
    identity, weight, scores, same = (
        np.concatenate([getattr(events, column) for events in backgrounds])
        for column in ("identity", "weight", "score", "split")
    )
    rows = []
    for category in own.inference.categories:
        inside = (category.name == "all") | (same == (category.name == "same_flavour"))
        for low, high in zip(category.edges, category.edges[1:], strict=False):
            if low >= own.inference.working_point.score:
                chosen = inside & (low <= scores) & ((scores < high) | (high == 1))
                part = Yield(identity[chosen], weight[chosen])
                heaviest = f"{part.by_hard_event.max() / part.value:.0%}"
                name = category.name.replace("_", " ")
                rows.append([name, f"{low:.3f} to {high:.3f}", f"{part.effective:.0f}", heaviest])
    return table(["Category", "Score", "Effective", "Heaviest hard event"], rows)


def slices() -> str:
    config = replace(Config(), network=replace(Config().network, event_features=True))
    selection = Analysis(config, output=FOLDER / "features").select()

    def signal_like(events):
        return events.graphs.features[:, FEATURE_COLUMNS.index("m_bb")] > 110

    top = [dataset for dataset in selection.datasets if dataset.process == "tt"]
    rows = (
        [f"`{dataset.name}`"]
        + [
            Yield.selected([dataset], factor).over(Yield.selected(top, factor))
            for factor in (lambda events: 1, signal_like)
        ]
        for dataset in top
    )
    return table(["Slice", "Share of the selected", "Share of the signal-like"], rows)


def cone(own: Bundle) -> str:
    factors, rows = flavour_cone.factors(own.records), []
    for name in PAPER:
        whole, own_sets = (
            own.above(name),
            {d.name for d in own.scores.datasets if d.process == name},
        )
        shares = [
            (own.above(*own_sets & f.datasets).value / whole.value, f) for f in factors.values()
        ]
        change = 100 * sum(share * (factor.value - 1) for share, factor in shares)
        error = 100 * math.hypot(*(share * factor.error for share, factor in shares))
        rows.append([f"`{name}`", with_error(change, error), f"{100 / whole.effective**0.5:.0f}"])
    groups = ([name, with_error(f.value, f.error), f.events] for name, f in factors.items())
    return "\n\n".join(
        [
            table(["Near the paper's cuts", "Factor", "Events"], groups),
            table(["Above the working point", "Change (%)", "MC error of the yield (%)"], rows),
        ]
    )


def costs(before: Bundle, after: Bundle) -> dict[str, float]:
    skimmed = {path: record for path, record in before.records.items() if record["format"] == 1}
    backgrounds = [name for name in after.selection.cutflow if not name.startswith("hh")]
    counters = [record["cost"] for record in after.records.values()]
    return {
        "before": seconds(skimmed, list(paper.BACKGROUNDS_FB)),
        "effective_before": EFFECTIVE_BEFORE,
        "after": seconds(after.records, backgrounds),
        "effective_after": after.above("background").effective,
        "second_attempts": sum(c["second_attempts"] for c in counters),
        "showered": sum(c["showered"] for c in counters),
    }


def main() -> None:
    before, after = Bundle.of("paper"), Bundle.of("hl-lhc")
    template = Path(__file__).with_suffix(".md.j2").read_text()
    page = Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        cutflow=cutflow(before.selection),
        table_1=table_1(before),
        signal_steps=signal_steps(),
        detectors=detectors(before.selection),
        paper_sizes=sizes(before),
        paper_background=before.above("background"),
        sizes=sizes(after),
        background=after.above("background"),
        bins=bins(after),
        point=after.inference.working_point,
        requested=after.working_point,
        slices=slices(),
        cone=cone(before),
        costs=costs(before, after),
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
