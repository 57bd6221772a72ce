"""The preset bbyy, on random events."""

import json
import math
from pathlib import Path

import numpy as np
import pyhf
import pytest

from hh_analysis import Analysis, AnalysisError, Cut, Executor, Region, load_config
from hh_analysis.processors.result import Graphs
from tests.event_files import random_events, write_delphes, write_fileset
from tests.stats.test_regions import few_replicas  # noqa: F401

STORED = Path(__file__).parents[1] / "stored/0.9.0"
#: The scores stay near a half, so no region holds signal alone.
BRIEF = {"max_epochs": 1, "min_epoch_batches": 2, "folds": 2, "learning_rate": 1e-4}
BRIEF |= {"kappa_mixture": [1.0]}
UNVARIED = dict.fromkeys(
    ["jet_energy_scale", "jet_mass_resolution", "jet_energy_resolution", "met_resolution_gev"], 0
)


def with_photons(events, masses):
    """Turn the first two leptons into photons of these masses, and drop the others."""
    for event, mass in zip(events, np.broadcast_to(masses, len(events)), strict=True):
        first, second = [*event["Electron"], *event["Muon"]][:2]
        angles = np.cosh(first["Eta"] - second["Eta"]) - np.cos(first["Phi"] - second["Phi"])
        scale = mass / np.sqrt(2 * first["PT"] * second["PT"] * angles)
        photons = [each | {"PT": float(np.float32(scale * each["PT"]))} for each in (first, second)]
        yield event | {"Photon": photons, "Electron": [], "Muon": [], "Event": [{"Weight": 1.0}]}


def analysis_of(folder, definition=(), settings=None, model=None, **datasets):
    folder.mkdir(exist_ok=True)
    files = {
        name: ([write_delphes(folder / f"{name}.root", events)], metadata)
        for name, (events, metadata) in datasets.items()
    }
    changes = {"continuum": ["yy"], "network": BRIEF, "variations": UNVARIED} | (settings or {})
    return Analysis(
        load_config(preset="bbyy", **changes),
        definition=definition,
        model=model,
        fileset=write_fileset(folder / "fileset.json", **files),
        output=folder / "results",
        executor=Executor("iterative"),
    )


def accepted(objects):
    found = (each for each in objects if each["PT"] > 25 and abs(each["Eta"]) < 2.5)
    return sorted(found, key=lambda each: -each["PT"])


def mass_of(*objects):
    total = np.zeros(4)
    for each in objects:
        pt, eta, phi, mass = each["PT"], each["Eta"], each["Phi"], each.get("Mass", 0)
        momentum = pt * math.cos(phi), pt * math.sin(phi), pt * math.sinh(eta)
        total += *momentum, math.sqrt(max(np.dot(momentum, momentum) + mass * abs(mass), 0))
    return math.sqrt(max(total[3] ** 2 - total[:3] @ total[:3], 0))


def rows_passed(event):
    photons = accepted(event["Photon"])[:2]
    jets = accepted(jet for jet in event["Jet"] if jet["BTag"] & 1)[:2]
    if len(photons) < 2 or len(jets) < 2:
        return 1 + (len(photons) == 2)
    m_yy = mass_of(*photons)
    cuts = (
        photons[0]["PT"] > 0.35 * m_yy and photons[1]["PT"] > 0.25 * m_yy,
        not any(lepton["PT"] > 10 and abs(lepton["Eta"]) < 2.5 for lepton in event["Muon"]),
        70 < mass_of(*jets) < 170,
        105 < m_yy < 160,
    )
    return 3 + [*cuts, False].index(False)


def test_the_cutflow_is_that_of_a_plain_loop(tmp_path):
    events = list(with_photons(random_events(400, seed=2), np.linspace(90, 180, 400)))
    for event in events[::7]:
        event["Muon"] = [{"PT": 15.0, "Eta": 2.45, "Phi": 0.0, "Charge": 1}]
    settings = {"delphes": {"cleaning_dr": 0}}
    analysis = analysis_of(tmp_path, settings=settings, yy=(events, {"xsec_fb": 1}))
    passed = np.array([rows_passed(event) for event in events])
    counts = [row.events for row in analysis.select().cutflow["yy"]]
    assert counts == [(passed > row).sum() for row in range(7)]
    assert counts[-1] > 50


def test_the_network_gets_the_same_inputs_at_any_mass_of_the_photons(tmp_path):
    def graphs_at(mass):
        events = list(with_photons(random_events(300, seed=1), mass))
        analysis = analysis_of(tmp_path / str(mass), yy=(events, {"xsec_fb": 1}))
        (dataset,) = analysis.select().datasets
        return Graphs.concatenate([each.graphs for each in dataset.events()])

    light, heavy = graphs_at(110), graphs_at(155)
    assert light.features.shape[0] > 100 and light.features.shape[1] == 13
    assert heavy.features == pytest.approx(light.features, rel=1e-3, abs=1e-4)
    assert heavy.nodes.tolist() == light.nodes.tolist()


def test_a_model_of_the_example_of_0_9_0_gives_the_scores_that_it_gave(tmp_path):
    events = list(with_photons(random_events(60, seed=4), np.linspace(105, 160, 60)))
    analysis = analysis_of(
        tmp_path,
        settings={"network": {}},
        model=STORED / "two_photons.safetensors",
        yy=(events, {"xsec_fb": 1}),
    )
    (dataset,) = analysis.score().datasets
    before = json.loads((STORED / "two_photons.json").read_text())
    assert len(before) > 20
    assert dataset.variations["nominal"].score == pytest.approx(before, abs=1e-5)


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)

    def made(seed, masses, **metadata):
        return list(with_photons(random_events(len(masses), seed), masses)), metadata

    return {
        "hh": made(3, rng.normal(125, 1.5, 400), xsec_fb=0.02, signal=True),
        "yy": made(4, rng.uniform(105, 160, 900), xsec_fb=0.5),
        "ggh_yy": made(5, rng.normal(125, 1.5, 200), xsec_fb=0.002),
        "data": made(6, rng.uniform(105, 160, 600), data=True),
    }


def test_the_fit_is_in_the_mass_and_blind_at_the_peak_and_stock_pyhf_agrees(tmp_path, samples):
    top = Region("low_m_bb", lambda events: events.bb.mass < 70, inverts=["m_bb"])
    near = Cut("m_bb", lambda events: events.bb.mass, above=170)
    other = Region("high_m_bb", replaces=[near])
    analysis = analysis_of(tmp_path, [top, other], {"fit_control_regions": False}, **samples)
    inference = analysis.limit()

    fitted = [each for each in inference.categories if not each.is_control_region]
    assert len(inference.categories) - len(fitted) == 2
    assert len(fitted) > 1
    for category in fitted:
        assert category.edges == pytest.approx(np.linspace(105, 160, 23))
        assert category.data[7] is category.data[8] is None
        assert category.data[-1] is not None
    selected = analysis.select().cutflow
    in_fit = sum(sum(each.signal.values) for each in fitted)
    assert in_fit == pytest.approx(3000 * selected["hh"][-1].xsec_fb, rel=1e-5)
    # The last cut removes no data, so the row before it would give their number away.
    shown = json.loads((tmp_path / "results/cutflow.json").read_text())["data"]
    assert not {"m_bb", "m_yy"} & {row["cut"] for row in shown}

    workspace = pyhf.Workspace(inference.workspace)
    model = workspace.model()
    assert {"photon_scale", "photon_resolution", "xsec_bbh"} < set(model.config.par_order)
    limit = inference.limit.expected[2]
    _, cls = pyhf.infer.hypotest(limit, workspace.data(model), model, return_expected=True)
    assert cls == pytest.approx(0.05, rel=0.03)


def test_a_cut_of_the_other_final_state_is_refused():
    with pytest.raises(AnalysisError, match="m_bb has no effect"):
        load_config(preset="bbyy", selection={"m_bb": [90, 140]})


def test_an_emphasis_on_no_background_is_refused_unless_it_is_the_presets(tmp_path, samples):
    analysis = analysis_of(tmp_path, settings={"network": {"emphasis": {"ggh_y": 2}}}, **samples)
    assert "tth_yy" in analysis.config.network.emphasis
    with pytest.raises(AnalysisError, match=r"emphasis has 'ggh_y', .* are .*'ggh_yy'"):
        analysis.run("train")
