"""Writes docs/validation.md: `make validation`. The first run simulates for about 20 minutes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from benchmarks.markdown import table
from benchmarks.signal_studies import OTHER_KAPPA, SignalStudies
from processors.result import FEATURE_COLUMNS, Events, SelectedDataset, Selection
from report import paper
from report.wording import with_error
from simulation.shards import records_in
from stats.kappa import theory_ratio
from stats.result import Inference
from workflow.config import load_config
from workflow.fileset import BUNDLE
from workflow.pipeline import Analysis

FOLDER = Path("simulated/validation")
PAGE = Path("docs/validation.md")
#: From an independent simulation with tight generator cuts, stock MET and no τ decays.
REFERENCE_FB = {"hh": 0.004, "tt": 0.5}
WANTED_EVENTS = defaultdict(lambda: 150, hh=10_000, tt=3_000, tw=500)
SIGNAL_LIKE_M_BB = 110
PAPER = {"hh": paper.SIGNAL_FB, **paper.BACKGROUNDS_FB}


def total(
    datasets: Sequence[SelectedDataset], factor: Callable[[Events], object] = lambda events: 1
) -> tuple[float, float]:
    """A cross section and its error, with the copies of a hard event summed first."""
    chunks = [events for dataset in datasets for events in dataset.events()]
    _, hard = np.unique(np.concatenate([events.identity for events in chunks]), return_inverse=True)
    weights = np.bincount(hard, np.concatenate([e.weight * factor(e) for e in chunks]))
    return weights.sum(), float(np.linalg.norm(weights))


def table_1(selection: Selection, inference: Inference) -> str:
    rows = []
    for name, quoted in PAPER.items():
        first, last = selection.cutflow[name][0], selection.cutflow[name][-1]
        above = inference.working_point.xsec_fb[name]
        rows.append(
            [
                f"`{name}`",
                f"{first.xsec_fb:,.1f}",
                f"{quoted.no_cut:,.1f}",
                with_error(last.xsec_fb, last.xsec_error_fb),
                quoted.baseline,
                f"{last.xsec_fb / REFERENCE_FB[name]:.2f} × {REFERENCE_FB[name]}"
                if name in REFERENCE_FB
                else "",
                with_error(above.value, above.error),
                quoted.network,
            ]
        )
    header = ["fb", "No cut", "paper", "After cuts", "paper", "reference", "After MPNN", "paper"]
    return table(header, rows)


def sizes(selection: Selection, inference: Inference, records: list[dict]) -> str:
    point, rows = inference.working_point, []
    for name in PAPER:
        last = selection.cutflow[name][-1]
        costs = [r["cost"] for r in records if r["definition"]["name"] == name]
        seconds = sum(cost["seconds"] + cost["madgraph_seconds"] for cost in costs)
        variance = (point.xsec_fb[name].error * inference.luminosity_fb) ** 2
        rows.append(
            [
                f"`{name}`",
                f"{last.events:,}",
                f"{last.effective_events:,.0f}",
                f"{WANTED_EVENTS[name]:,}",
                f"{seconds / last.events:.2f}",
                f"{variance / point.background_error**2:.0%}" if name != "hh" else "",
            ]
        )
    header = ["Process", "Events", "Effective", "Aim", "Seconds per event", "Share of the variance"]
    return table(header, rows)


def slices(selection: Selection) -> str:
    def signal_like(events: Events) -> np.ndarray:
        return events.graphs.features[:, FEATURE_COLUMNS.index("m_bb")] > SIGNAL_LIKE_M_BB

    rows = []
    for name in PAPER:
        own = [dataset for dataset in selection.datasets if dataset.process == name]
        for dataset in own if len(own) > 1 else ():
            cells = [f"`{dataset.name}`"]
            for factor in (lambda events: 1, signal_like):
                value, error = total([dataset], factor)
                share = f"{value / total(own, factor)[0]:.0%}"
                cells += [with_error(value, error) if value else "no event", share]
            rows.append(cells)
    return table(["Slice", "Selected (fb)", "Share", "Signal-like (fb)", "Share"], rows)


def tt_costs(selection: Selection, records: list[dict]) -> dict[str, float]:
    """Of the slice with the paper's generator cuts."""
    own = [r for r in records if (r["definition"]["name"], r["slice"]) == ("tt", "paper")]
    cost = {key: sum(r["cost"][key] for r in own) for key in own[0]["cost"]}
    (dataset,) = (d for d in selection.datasets if d.name == "tt_paper")
    xsec, error = total([dataset])
    per_event = (
        cost["madgraph_seconds"] / sum(r["hard_events"] for r in own)
        + cost["detector_seconds"] / cost["detected"]
    )
    passing = xsec / dataset.scale / cost["trials"]
    seconds = cost["seconds"] + cost["madgraph_seconds"]
    return {
        "per_event": per_event,
        "passing": passing,
        "brute_force": per_event / passing,
        "sampled": seconds / sum(len(events.graphs) for events in dataset.events()),
        "effective": seconds / (xsec / error) ** 2,
    }


def suspects(studies: SignalStudies, selected_fb: float) -> str:
    steps = studies.suspects()
    yields = list(steps.values())
    rows = []
    for (name, after), before in zip(steps.items(), [yields[0], *yields], strict=False):
        ratio, error = after.over(yields[0])
        step = "" if after is before else with_error(*after.over(before))
        rows.append([name, step, with_error(ratio * selected_fb, error * selected_fb)])
    rows.append(["the paper's Table 1", "", paper.SIGNAL_FB.baseline])
    return table(["Step", "Factor", "hh after cuts (fb)"], rows)


def coupling(studies: SignalStudies, selection: Selection, records: list[dict]) -> str:
    direct = Analysis(fileset=studies.other_coupling(), output=FOLDER / "direct").select()
    (rows,) = direct.cutflow.values()
    standard = defaultdict(list)
    for record in records:
        if record["definition"]["name"] == "hh":
            standard[record["slice"]].append(record["lo_xsec_fb"])
    leading_order = sum(map(np.mean, standard.values()))
    k_factor = selection.cutflow["hh"][0].xsec_fb / leading_order
    signal = [dataset for dataset in selection.datasets if dataset.kind == "signal"]
    weighted = total(signal, lambda events: events.kappa_terms @ OTHER_KAPPA ** np.arange(3))
    return table(
        [f"κλ = {OTHER_KAPPA:g}", "Generated directly", "Predicted"],
        [
            [
                "σ/σ_SM before cuts, against the leading-order formula",
                f"{rows[0].xsec_fb / leading_order:.3f}",
                f"{theory_ratio(OTHER_KAPPA):.3f}",
            ],
            [
                "fb after cuts, against the SM sample's weights",
                with_error(rows[-1].xsec_fb * k_factor, rows[-1].xsec_error_fb * k_factor),
                with_error(*weighted),
            ],
        ],
    )


def main() -> None:
    inference = Analysis(output=FOLDER / "results").limit()
    with_features = load_config(network={"event_features": True})
    selection = Analysis(with_features, output=FOLDER / "features").select()
    records, studies = list(records_in(BUNDLE.parent).values()), SignalStudies(FOLDER)
    point, resolutions = inference.working_point, studies.met_resolution()
    template = Path(__file__).with_suffix(".md.j2").read_text()
    page = Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        table_1=table_1(selection, inference),
        sizes=sizes(selection, inference, records),
        background=with_error(point.background_events, point.background_error),
        relative_error=point.background_error / point.background_events,
        effective=point.effective_background_events,
        slices=slices(selection),
        tt=tt_costs(selection, records),
        closure=with_error(*studies.sampled_over_brute_force()),
        suspects=suspects(studies, selection.cutflow["hh"][-1].xsec_fb),
        met=table(
            ["MET", "RMS (GeV)", "Half the central 68% (GeV)"],
            ([name, *(f"{width:.0f}" for width in own)] for name, own in resolutions.items()),
        ),
        coupling=coupling(studies, selection, records),
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
