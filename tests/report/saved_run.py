"""A results folder, written by the workflow's own writers from synthetic events."""

from dataclasses import replace
from types import SimpleNamespace

import hist
import numpy as np

from hh_analysis.models.result import BinContents, LossCurve, TrainingRecord
from hh_analysis.processors.result import NODE_COLUMNS, CutflowRow, Selection
from hh_analysis.processors.selecting.histograms import axes_of
from hh_analysis.processors.states.bbll.defaults import CUTS
from hh_analysis.stats.inference import infer
from hh_analysis.stats.scans import check_fit, scan
from hh_analysis.workflow.inputs.config import Config
from hh_analysis.workflow.inputs.recipe import RunRecipe
from hh_analysis.workflow.outputs import writing
from hh_analysis.workflow.outputs.blinding import visible

HOSTILE_NAMES = (
    "<script>x()</script>", "$x_^{", "=cmd()", "_under", 'a,"b"\n$c$', "été中/%:;", "W" * 60,
)  # fmt: skip
#: MET, two b jets, a positron, a muon and a light jet.
NODES = [
    (0, 0, 0, 1, 0.134, 0.134, 0, 0, -1.5, 0),
    (0, 0, 1, 0, 0.109, 0.122, 0.0097, -0.5, 1.6, 0),
    (0, 0, 1, 0, 0.054, 0.105, -0.003, -1.3, 2.6, 0),
    (0, 1, 0, 0, 0.065, 0.066, 0, 0.1, -0.8, 1),
    (0, -1, 0, 0, 0.034, 0.035, 0, 0.2, -0.9, -1),
    (0, 0, -1, 0, 0.023, 0.068, 0.004, -1.8, -2.3, 0),
]


def cutflow_of(dataset):
    """Each cut halves the sample."""
    weight = dataset.variations["nominal"].weight
    xsec, variance = float(weight.sum()), float(weight @ weight)
    is_data = dataset.kind == "data"
    return tuple(
        CutflowRow(
            cut,
            events=factor * len(weight),
            xsec_fb=None if is_data else factor * xsec,
            xsec_error_fb=None if is_data else (factor * variance) ** 0.5,
            effective_events=factor * xsec**2 / variance if variance else 0.0,
            filtered=False,
        )
        for cut, factor in zip(CUTS, (128, 64, 32, 16, 8, 4, 2, 1), strict=True)
    )


def histograms_of(dataset, definition):
    events = dataset.variations["nominal"]
    histograms = {
        n: hist.Hist(a, storage=hist.storage.Weight()) for n, a in axes_of(definition).items()
    }
    for name, plot in definition.plots.items():
        ends = plot.edges[0], plot.edges[-1]
        histograms[name].fill(np.interp(events.score, [0, 1], ends), weight=events.weight)
    return histograms


def training_record():
    edges = np.linspace(0, 1, 21)
    rising = np.diff(edges**2)
    signal, background = (BinContents(tuple(v), tuple(v / 900)) for v in (rising, rising[::-1]))
    loss = 0.4 + 0.3 / np.arange(1, 13)
    curves = tuple(LossCurve(k, 0, tuple(loss + k / 99), tuple(loss + 0.03), 9) for k in range(2))
    return TrainingRecord(curves, 300, 400, tuple(edges), signal, signal, background, background)


def save_run(folder, scores, settings, skipped=None):
    """All but the scans' figures."""
    labelled = {
        each.process + (f" (κλ = {each.kappa_lambda:g})" if each.kappa_lambda != 1 else ""): each
        for each in scores.datasets
    }
    recipe = RunRecipe.of(replace(Config(), stats=settings))
    selection = Selection(
        tuple(
            SimpleNamespace(
                label=n,
                estimated=None,
                kind=d.kind,
                kappa_lambda=d.kappa_lambda,
                hypothesis=None,
                made_from=None,
                events=tuple,
            )
            for n, d in labelled.items()
        ),
        {label: cutflow_of(dataset) for label, dataset in labelled.items()},
        {label: histograms_of(dataset, recipe.definition) for label, dataset in labelled.items()},
        skipped or {},
        plots=recipe.definition.plots,
    )
    inference = infer(scores, settings)
    inputs = {d.name: {"metadata": {"process": d.process}, "files": []} for d in scores.datasets}
    selection = visible(selection, unblind=settings.unblind)
    writing.write_selection(folder, selection, settings.luminosity_fb)
    writing.write_histograms(folder, selection, settings.luminosity_fb)
    writing.write_inference(folder, inference, recipe, inputs)
    writing.write_json(folder / "scans.json", scan(scores, inference, settings))
    writing.write_json(folder / "diagnostics.json", check_fit(inference))
    writing.write_json(folder / "training.json", training_record())

    eta, phi = np.array(NODES)[:, 7:9].T
    example = {
        "nodes": [dict(zip(NODE_COLUMNS, node, strict=True)) for node in NODES],
        "delta_r": np.hypot(eta - eta[:, None], np.arccos(np.cos(phi - phi[:, None]))).tolist(),
    }
    summary = writing.read_json(folder / "selection.json") | {"example_event": example}
    writing.write_json(folder / "selection.json", summary)
