"""Writes docs/validation.md: `make validation`."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.closure import core_seconds, couplings, ratio, samples_in, weights
from benchmarks.degraded import corrected_jets, degraded
from benchmarks.markdown import table, write_page
from benchmarks.yields import Yield
from hh_analysis.models.result import Scores
from hh_analysis.processors.result import CutflowRow, Selection
from hh_analysis.processors.settings import Variations
from hh_analysis.report.bbll import paper
from hh_analysis.report.wording import with_error
from hh_analysis.simulation.shards import records_in
from hh_analysis.stats.model.binning import requested_cut
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.workflow.inputs.config import PRESETS, Config, load_config
from hh_analysis.workflow.inputs.fileset import BUNDLED, bundle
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
#: The paper's cuts as its yields suggest them, on corrected jets, and its 20 signal events.
READING = load_config(
    selection={"b_jets": "tagged", "leading_lepton_pt": 20, "second_lepton_pt": 20},
    variations={"jet_energy_scale": 0, "b_tag": 0},
    signal_events=20,
)
#: The slices that lie outside the paper's generator cuts.
PAST_GENERATOR_CUTS = {
    "tt_leptons", "tt_rest", "tw_b_rest", "tautaubb_rest", "jjllvv_zzbb",
    "llbj_bb_rest", "llbj_bj_rest", "llbj_bb_z_close", "llbj_bb_z_rest", "llbj_bj_z",
}  # fmt: skip


def unvaried(preset: str) -> Config:
    """With all events, and only as they were simulated."""
    return replace(PRESETS[preset], variations=Variations(0, 0), leave_out_development=False)


@dataclass(frozen=True)
class Bundle:
    selection: Selection
    scores: Scores
    preset: str
    #: As the preset asks for it, even where the fit has lowered it.
    working_point: float

    @staticmethod
    def of(preset: str, config: Config | None = None, **arguments: Any) -> Bundle:
        """Analyse a preset's samples, or those that the `arguments` of `Analysis` name."""
        analysis = Analysis(config or unvaried(preset), **{"output": FOLDER / preset} | arguments)
        scores = analysis.score()
        cut = requested_cut(samples_of(scores).signal.nominal, analysis.config.stats)
        return Bundle(analysis.select(), scores, preset, cut)

    @cached_property
    def records(self) -> Mapping[Path, Mapping]:
        return records_in(bundle(self.preset).parent)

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


def part_of(fileset: Path, name: str, is_kept: Callable[[str], bool]) -> Path:
    """Write a fileset of some of another's datasets, which are chosen by their names."""
    datasets = {
        key: {**dataset, "files": [str(fileset.resolve().parent / f) for f in dataset["files"]]}
        for key, dataset in json.loads(fileset.read_text()).items()
        if is_kept(key)
    }
    (path := FOLDER / f"{name}.json").write_text(json.dumps(datasets))
    return path


def signal_steps(corrected: Path) -> str:
    """Tabulate the signal alone, on the way from the paper's text to the other reading."""
    softer = replace(READING.selection, b_jets="leading")
    steps = {
        "the paper's text": (Config().selection, bundle("paper")),
        "leptons above 20 GeV, not 25": (softer, bundle("paper")),
        "the two leading *b-tagged* jets": (READING.selection, bundle("paper")),
        "the jet energy correction of Delphes' plain ATLAS card": (READING.selection, corrected),
    }
    rows, before = [], None
    for name, (cuts, fileset) in steps.items():
        signal = part_of(fileset, "signal", lambda dataset: dataset.startswith("hh_"))
        analysis = Analysis(replace(READING, selection=cuts), fileset=signal, output=FOLDER / "hh")
        after = Yield.selected(analysis.select().datasets)
        rows.append([name, after.over(before) if before else "", after])
        before = after
    rows.append(["the paper's Table 1", "", paper.SIGNAL_FB.baseline])
    return table(["Step", "Factor", "hh after cuts (fb)"], rows)


def reading(corrected: Path) -> dict[str, str]:
    """Tabulate Table 1 under the other reading, with and without the paper's generator cuts."""
    cut_away = part_of(corrected, "generator-cuts", lambda name: name not in PAST_GENERATOR_CUTS)
    runs = [
        Bundle.of("paper", READING, fileset=fileset, output=FOLDER / "reading", start_from=BUNDLED)
        for fileset in (cut_away, corrected)
    ]
    quoted = PAPER | {"background": paper.TOTAL_BACKGROUND_FB}
    header, tables = ["fb", "The paper", "With its generator cuts", "Without"], {}
    for step, cut in (("baseline", 0), ("network", None)):
        rows = [
            [name if name == "background" else f"`{name}`", f"{getattr(yields, step):.4f}"]
            + [run.above(name, cut=cut) for run in runs]
            for name, yields in quoted.items()
        ]
        theirs = paper.SIGNIFICANCE if cut is None else paper.BASELINE_SIGNIFICANCE
        rows.append(["S/√B at 3000 fb⁻¹", f"{theirs:.2f}", *(counted(run, cut) for run in runs)])
        tables[step] = table(header, rows)
    return tables


def counted(own: Bundle, cut: float | None) -> str:
    """Return S/√B above a score at the paper's luminosity, with its MC error."""
    signal, background = (own.above(kind, cut=cut) for kind in ("signal", "background"))
    value = signal.value * math.sqrt(paper.LUMINOSITY_FB / background.value)
    return with_error(value, value * math.sqrt(1 / signal.effective + 0.25 / background.effective))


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


def cost(own: Bundle) -> list[str]:
    """Return a bundle's core-hours and size, and what an effective background event cost."""
    backgrounds = [name for name in own.selection.cutflow if not name.startswith("hh")]
    effective = own.above("background").effective
    return [
        f"{core_seconds(own.records.values()) / 3600:.1f}",
        f"{sum(path.stat().st_size for path in own.records) / 1e6:.0f}",
        f"{effective:.0f}",
        f"{seconds(own.records, backgrounds) / effective:.0f}",
    ]


def main() -> None:
    before, after = Bundle.of("paper"), Bundle.of("hl-lhc")
    corrected = degraded(corrected_jets, FOLDER, "paper")
    samples, of_hl_lhc = (samples_in(bundle(preset)) for preset in ("paper", "hl-lhc"))
    values = {
        "cutflow": cutflow(before.selection),
        "table_1": table_1(before),
        "signal_steps": signal_steps(corrected),
        "reading": reading(corrected),
        "weights": weights(samples),
        "couplings": couplings(samples["hh"]),
        "detectors": detectors(before.selection),
        "paper_sizes": sizes(before),
        "paper_background": before.above("background"),
        "sizes": sizes(after),
        "background": after.above("background"),
        "hl_lhc_weights": weights(of_hl_lhc),
        "hl_lhc_couplings": couplings(of_hl_lhc["hh"]),
        "costs": table(
            ["Bundle", "Core-hours", "MB", "Effective events", "Seconds for each"],
            [["`paper`", *cost(before)], ["`hl-lhc`", *cost(after)]],
        ),
    }
    write_page(PAGE, values)


if __name__ == "__main__":
    main()
