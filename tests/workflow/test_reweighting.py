"""Signals that a `Hypothesis` makes, against a plain loop over the events."""

import re
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
from coffea.nanoevents import BaseSchema
from coffea.processor import IterativeExecutor, Runner
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis import (
    Analysis,
    AnalysisError,
    BoostedTrees,
    Executor,
    Histogram,
    Hypothesis,
    Region,
    Weight,
    branch,
    load_definition,
    workspace_limit,
)
from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.workflow.outputs.writing import read_json
from tests import event_loop
from tests.cms.files import columns_of, write
from tests.event_files import random_events, write_delphes, write_shard
from tests.workflow.selections import analysis
from tests.workflow.test_cross_sections import at_five, lhe_weight

ROOT = Path(__file__).parents[2]
SIGNAL = {"xsec_fb": 0.05, "signal": True}
TREES = BoostedTrees(features=["met"], max_iter=10)


def by_met(power):
    return lambda events: (branch(events, "MissingET.MET") / 100) ** power


def reweighted(events, power):
    def weight(event):
        return event["Event"][0]["Weight"] * (event["MissingET"][0]["MET"] / 100) ** power

    return [event | {"Event": [{"Weight": weight(event)}]} for event in events]


def files(samples):
    folder = samples[0]
    return {"hh": ([folder / "s0.root"], SIGNAL), "tt": ([folder / "b0.root"], {"xsec_fb": 2.0})}


@settings(max_examples=3)
@given(power=st.floats(-2, 2), chunk_size=st.integers(150, 600))
def test_every_row_and_the_cross_section_follow_the_weight(
    tmp_path_factory, samples, power, chunk_size
):
    definition = [
        Hypothesis("double", weight=2),
        Hypothesis("met", weight=by_met(power), parameters={"power": power}),
    ]
    folder, events = tmp_path_factory.mktemp("run"), samples[1]["s0"]
    selection = analysis(
        folder, files(samples), definition, input={"chunk_size": chunk_size}
    ).select()

    plain, rows = (event_loop.cutflow(e, Cuts())[1] for e in (events, reweighted(events, power)))
    scale = SIGNAL["xsec_fb"] / plain[0]
    for label, expected in {
        "hh": plain,
        "hh (double)": 2 * np.array(plain),
        "hh (met)": rows,
    }.items():
        (dataset,) = (each for each in selection.datasets if each.label == label)
        xsec_fb = scale * np.array(expected)
        assert [row.xsec_fb for row in selection.cutflow[label]] == pytest.approx(xsec_fb, rel=1e-5)
        assert dataset.cross_section.fb == pytest.approx(xsec_fb[0], rel=1e-5)
        for total in dataset.weights().sum(), sum(e.weight.sum() for e in dataset.events()):
            assert total == pytest.approx(xsec_fb[-1], rel=1e-5)


def test_it_is_what_a_weight_of_the_signal_gives_under_every_variation(tmp_path, samples):
    def variations(item):
        run = analysis(tmp_path, files(samples), [item])
        dataset = [each for each in run.select().datasets if each.kind == "signal"][-1]
        found = {name: next(dataset.events(name)) for name in dataset.variations}
        return {name: each.weight for name, each in found.items()} | found["nominal"].varied_weights

    expected = variations(Weight("w", nominal=by_met(1), processes=["hh"]))
    found = variations(Hypothesis("w", weight=by_met(1)))
    assert found.keys() == expected.keys() >= {"jes_up", "btag_down"}
    for name, weights in found.items():
        assert weights == pytest.approx(expected[name])


def test_the_histograms_of_a_replacing_region_are_reweighted_too(tmp_path, samples):
    definition = [*load_definition(ROOT / "examples/same_sign.py"), Hypothesis("a", weight=3)]
    selection = analysis(tmp_path, files(samples), definition).select()
    (name,) = (name for name, plot in selection.plots.items() if plot.region)
    plain, own = (selection.histograms[label][name].sum(flow=True) for label in ("hh", "hh (a)"))
    assert (own.value, own.variance) == pytest.approx((3 * plain.value, 9 * plain.variance))
    assert own.value > 0


@pytest.mark.parametrize("most_whole", [10**6, 0], ids=["events", "sums"])
def test_it_is_fitted_and_drawn_where_the_score_decides(tmp_path, samples, monkeypatch, most_whole):
    monkeypatch.setattr("hh_analysis.models.condensing.MOST_WHOLE", most_whole)
    mass = Histogram("m_bb", lambda e: e.bb.mass, hist.axis.Variable([95, 120, 140]))
    definition = [
        TREES,
        Region("best", lambda e: e.score > 0.3, fit=mass),
        Histogram("scores", lambda e: e.score, hist.axis.Regular(4, 0, 1)),
        Hypothesis("a", weight=3),
    ]
    run = analysis(tmp_path, files(samples), definition, luminosity_fb=300)
    standard, own = run.hypotheses().points
    assert own.limit_fb.expected == pytest.approx(standard.limit_fb.expected, rel=1e-3)
    with uproot.open(run.output / "histograms.root") as file:
        plain, tripled = (file[f"{label}/scores"].values() for label in ("hh", "hh (a)"))
    assert tripled == pytest.approx(3 * plain)
    assert plain.sum() > 0


def test_a_new_hypothesis_reads_only_its_signal_and_leaves_the_headline_alone(tmp_path, samples):
    def run(*items):
        each = analysis(tmp_path, files(samples), [TREES, *items], luminosity_fb=300)
        return each.limit().limit, {d.name: d.chunks for d in each.select().datasets}

    (alone, before), (limit, after) = run(), run(Hypothesis("a", weight=by_met(1)))
    assert limit == alone
    assert after["tt"] == before["tt"]
    assert after["hh (a)"] == after["hh"] != before["hh"]
    assert run(Hypothesis("a", weight=by_met(2)))[1]["hh"] != after["hh"]
    assert len(list(tmp_path.glob("results/cache/fit-*"))) == 1


def test_it_reaches_the_exports_and_hides_the_data_where_it_lies(tmp_path, samples):
    datasets = files(samples) | {"run": ([samples[0] / "b1.root"], {"data": True})}
    soft = Hypothesis("soft-4", weight=by_met(-4), parameters={"power": -4})

    def exported(*items):
        run = analysis(tmp_path, datasets, [TREES, *items], luminosity_fb=300)
        run.export("parquet", "histfactory")
        return run, pd.read_parquet(run.output / "export/events.parquet")

    (_, alone), (run, events) = exported(), exported(soft)
    assert (events.kind == "data").sum() < (alone.kind == "data").sum()
    own, standard = (events[events.hypothesis == name] for name in ("soft-4", "SM"))
    factors = (standard.met.to_numpy() / 100) ** -4
    assert own.weight.tolist() == pytest.approx(standard.weight.to_numpy() * factors, rel=1e-4)
    assert own.score.tolist() == standard.score.tolist()

    export = run.output / "export"
    assert pyhf.PatchSet(read_json(export / "hypotheses.json"))["softm4"].values == (-4,)
    patched = {"patchset": export / "hypotheses.json", "point": "softm4"}
    limit = workspace_limit(export / "background.json", cl=0.95, **patched)
    assert limit.expected == pytest.approx(run.hypotheses().points[1].limit.expected, rel=1e-3)


def test_reweighting_to_another_coupling_gives_the_limit_of_the_scan(tmp_path, samples):
    events = samples[1]["s0"]
    soft = np.array([100 / (100 + event["MissingET"][0]["MET"]) for event in events])
    terms = np.column_stack([1 + soft, -1.4 * soft, 0.4 * soft])
    # The stored events favour some kinds, so only the record tells the true ratio.
    record = {"kappa_terms": terms, "kappa_sums": [1600, -840, 240]}
    shard = write_shard(tmp_path / "hh.root", events, 1000, **record)
    datasets = files(samples) | {"hh": ([shard], SIGNAL | {"full_xsec_fb": 40})}
    grids = {"kappa_lambda": [1, 5], "kappa_t": [1, 2], "luminosity_fb": [300, 600]}
    definition = [TREES, Hypothesis("kl=5", weight=at_five)]
    run = analysis(tmp_path, datasets, definition, luminosity_fb=300, scans=grids)
    scan, (_, point) = run.scan().kappa, run.hypotheses().points
    assert run.select().cutflow["hh (kl=5)"][0].xsec_fb == pytest.approx(40 * 3.4)
    assert point.limit_fb.expected == pytest.approx(40 * np.array(scan.expected[1]), rel=0.005)


def test_decays_that_differ_within_their_mc_errors_share_one_cross_section(tmp_path):
    datasets, means, errors = {}, [], []
    for seed, name in enumerate(["ww", "zz"]):
        events = random_events(30, seed)
        stated = {"hypothesis": "SM", "production_mode": "gg", "full_xsec_fb": 40}
        datasets[name] = [write_delphes(tmp_path / f"{name}.root", events)], SIGNAL | stated
        old, new = (
            np.array([e["Event"][0]["Weight"] for e in own])
            for own in (events, reweighted(events, 2))
        )
        means.append(new.sum() / old.sum())
        errors.append(np.linalg.norm(new - means[-1] * old) / old.sum())
    assert abs(means[0] / means[1] - 1) > 0.1
    selection = analysis(tmp_path, datasets, [Hypothesis("a", weight=by_met(2))]).select()
    precision, found = np.array(errors) ** -2, selection.datasets[-1].cross_section
    mean = np.average(means, weights=precision)
    assert found.fb == pytest.approx(40 * mean, rel=1e-5)
    assert f"an MC error of {precision.sum() ** -0.5 / mean:.1%}" in found.notes[0]


def test_a_skim_gives_its_yields_but_no_cross_section(tmp_path):
    columns = columns_of(60, 1)
    runs = {"genEventSumw": 3 * float(np.sum(columns["genWeight"]))}
    datasets = {
        "hh": ([write(tmp_path / "a.root", columns, runs=runs)], SIGNAL | {"full_xsec_fb": 9})
    }
    definition = [Hypothesis("a", weight=lhe_weight), Hypothesis("b", weight=3)]
    selection = analysis(tmp_path, datasets, definition).select()
    assert [each.cross_section.fb for each in selection.datasets] == [9, None, pytest.approx(27)]
    assert selection.cutflow["hh (a)"][0].filtered
    assert selection.cutflow["hh (a)"][-1].xsec_fb > 0


def test_coffeas_own_runner_reweights_too(tmp_path, samples):
    run = analysis(tmp_path, files(samples), [Hypothesis("a", weight=3)])
    runner = Runner(IterativeExecutor(status=False), schema=BaseSchema)
    cutflow = run.accept(runner(run.coffea_fileset(), run.processor())).cutflow
    assert cutflow["hh (a)"][-1].xsec_fb == pytest.approx(3 * cutflow["hh"][-1].xsec_fb)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"weight": 0}, "positive number"),
        ({"weight": "2"}, "positive number"),
        ({"parameters": {"mass": "heavy"}}, "finite numbers by name"),
        ({"of": "X"}, "no hypothesis 'X'; it has SM"),
        ({"name": "SM"}, "name is taken"),
        ({"name": ""}, "its name must be"),
        ({"weight": lambda e: e.b1.pt}, "can use only branch"),
        ({"weight": lambda e: branch(e, "Event.MHH")}, "no branch Event.MHH"),
        ({"weight": lambda e: by_met(1)(e) / ak.mean(by_met(1)(e))}, "other events"),
        ({"weight": lambda e: np.log(by_met(1)(e) - 1)}, "NaN"),
    ],
)
def test_a_faulty_hypothesis_is_named(tmp_path, samples, arguments, cause):
    with pytest.raises(
        AnalysisError, match=rf"(?s)test_reweighting.py, line \d+: Hypothesis.*{cause}"
    ):
        analysis(
            tmp_path, files(samples), [Hypothesis(**{"name": "a", "weight": 1} | arguments)]
        ).select()


@pytest.mark.slow
def test_the_example_and_the_manuals_figures_on_the_bundled_samples(tmp_path):
    example, page = ROOT / "examples/reweighting.py", (ROOT / "docs/signals.md").read_text()
    assert len(example.read_text().splitlines()) < 20
    (tmp_path / "five.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    definition = [*load_definition(example), *load_definition(tmp_path / "five.py")]
    run = Analysis(definition=definition, output=tmp_path / "out", executor=Executor("iterative"))
    assert "tilt+3" in run.report().read_text()
    _, *tilted, five = (point.limit_fb.expected[2] for point in run.hypotheses().points)
    assert len(tilted) == 12
    assert tilted == sorted(tilted, reverse=True)
    scan = run.scan().kappa
    of_scan = scan.expected[scan.kappa_lambda.index(5)][2] * scan.standard_fb
    assert five == pytest.approx(of_scan, rel=0.01)
    assert f"{five:,.0f} fb, and the [κλ scan]" in page
    assert f"{of_scan:,.0f} fb." in page
