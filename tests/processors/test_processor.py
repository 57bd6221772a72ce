import copy
import math
from dataclasses import replace

import numpy as np
import pytest
from coffea.nanoevents import BaseSchema, NanoEventsFactory
from coffea.processor import IterativeExecutor, Runner
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.processors.errors import InputError
from hh_analysis.processors.processor import HiggsPairProcessor
from hh_analysis.processors.settings import NanoAODObjects, SelectionSettings
from hh_analysis.processors.states.bbll.defaults import FEATURE_COLUMNS, LOOSER, MEDIUM, Cuts
from tests import event_loop
from tests.event_files import random_events, write_delphes, write_nanoaod
from tests.feature_loop import features_of
from tests.processors.running import process

EVENTS = random_events(800, seed=1)
PAPER = Cuts()
HARD_JET = {"PT": 400.0, "Eta": 0.5, "Phi": 1.0, "Mass": 20.0, "BTag": 0, "Flavor": 21}


def assert_cutflow(histograms, events, cuts):
    counts, weights = event_loop.cutflow(events, cuts)
    assert histograms["cutflow_unweighted"].values().tolist() == counts
    assert histograms["cutflow"].values() == pytest.approx(weights, rel=1e-12)


def test_every_cut_removes_some_of_the_test_events():
    counts, _ = event_loop.cutflow(EVENTS, PAPER)
    assert all(np.diff(counts) < 0)
    assert counts[-1] > 50


any_cuts = st.builds(
    Cuts,
    jet_pt=st.floats(10, 90),
    jet_eta=st.floats(1, 3),
    lepton_pt=st.floats(5, 40),
    lepton_eta=st.floats(1, 3),
    b_tag_bit=st.integers(0, 1),
    b_jets=st.sampled_from(["leading", "tagged"]),
    b_jet_pt=st.floats(0, 100),
    leading_lepton_pt=st.floats(0, 70),
    second_lepton_pt=st.floats(0, 50),
    met=st.floats(0, 60),
    dr_ll=st.floats(0.5, 2),
    dr_bb=st.floats(0.8, 2),
    m_ll=st.floats(20, 100),
    m_bb=st.tuples(st.floats(50, 110), st.floats(120, 200)),
)


@settings(max_examples=15)
@given(any_cuts | st.sampled_from([PAPER, LOOSER, MEDIUM]))
def test_cutflow_equals_a_plain_event_loop(cuts):
    assert_cutflow(process(EVENTS, cuts)["histograms"], EVENTS, cuts)


@pytest.mark.parametrize("name", ["MET", "second lepton"])
def test_a_value_on_the_threshold_fails(name):
    events = copy.deepcopy(event_loop.selected(EVENTS, PAPER))
    for event in events:
        if name == "MET":
            event["MissingET"][0]["MET"] = 20.0
        else:
            event_loop.leptons_of(event, PAPER)[1]["PT"] = 25.0
    output = process(events)
    assert output["histograms"]["cutflow_unweighted"]["m_bb"].value == 0
    assert len(output["events"]["nominal"][0].graphs) == 0


def expected_nodes(event):
    def node(labels, particle):
        energy = event_loop.four_momentum(particle)[0]
        return [
            *labels,
            particle["PT"] / 1e3,
            energy / 1e3,
            particle.get("Mass", 0) / 1e3,
        ], particle

    (met,) = event["MissingET"]
    nodes = [node((0, 0, 0, 1), {"PT": met["MET"], "Eta": 0.0, "Phi": met["Phi"]})]
    nodes += [node((1, 0, 0, 0), x) for x in event_loop.accepted(event["Photon"], 25, 2.5)]
    nodes += [node((0, x["Charge"], 0, 0), x) for x in event_loop.leptons_of(event, PAPER)]
    nodes += [node((0, 0, 2 * (x["BTag"] & 1) - 1, 0), x) for x in event_loop.jets_of(event, PAPER)]
    return sorted(nodes, key=lambda item: -item[1]["PT"])


@pytest.mark.parametrize(
    ("variation", "factor"), [("nominal", 1), ("jes_up", 1.02), ("jes_down", 0.98)]
)
def test_graphs_equal_a_plain_event_loop(variation, factor):
    (found,) = process(EVENTS)["events"][variation]
    varied = [event_loop.with_scaled_jets(event, factor, PAPER) for event in EVENTS]
    graphs = [expected_nodes(event) for event in event_loop.selected(varied, PAPER)]
    assert found.graphs.sizes.tolist() == [len(graph) for graph in graphs]
    rows = [row for graph in graphs for row, _ in graph]
    np.testing.assert_allclose(found.graphs.nodes[:, :7], rows, rtol=1e-5)
    distances = [event_loop.delta_r(a, b) for graph in graphs for _, a in graph for _, b in graph]
    np.testing.assert_allclose(found.graphs.delta_r, distances, atol=1e-5)


def test_n_minus_1_releases_only_its_own_cut():
    histogram = process(EVENTS)["histograms"]["n_minus_1/m_bb"]
    events = event_loop.selected(EVENTS, replace(PAPER, m_bb=(0, math.inf)))
    masses = [event_loop.pair_mass(*event_loop.jets_of(event, PAPER)[:2]) for event in events]
    weights = np.array([event["Event"][0]["Weight"] for event in events])
    for found, power in ((histogram.values(), 1), (histogram.variances(), 2)):
        expected, _ = np.histogram(masses, histogram.axes[0].edges, weights=weights**power)
        assert found == pytest.approx(expected)


def test_b_tag_variation_is_the_ratio_of_tag_probabilities():
    def probability(event, efficiency):
        true_b = [jet for jet in event_loop.jets_of(event, PAPER) if jet["Flavor"] == 5]
        return math.prod(efficiency if jet["BTag"] & 1 else 1 - efficiency for jet in true_b)

    (nominal,) = process(EVENTS)["events"]["nominal"]
    for name, efficiency in (("btag_up", 0.765), ("btag_down", 0.735)):
        events = event_loop.selected(EVENTS, PAPER)
        assert nominal.varied_weights[name] / nominal.weight == pytest.approx(
            [probability(event, efficiency) / probability(event, 0.75) for event in events]
        )


def test_identity_ignores_order_and_variations():
    forward, backward = process(EVENTS)["events"], process(EVENTS[::-1])["events"]
    identity = forward["nominal"][0].identity
    assert identity.tolist() == backward["nominal"][0].identity[::-1].tolist()
    assert len(set(identity)) == len(identity)
    assert len(set(identity) & set(forward["jes_up"][0].identity)) > 0.8 * len(identity)
    assert set(identity % 5) == set(range(5))


def test_copies_of_a_hard_event_add_no_statistics():
    once = process(EVENTS)["histograms"]
    twice = process(EVENTS * 2, hard_ids=list(range(len(EVENTS))) * 2)["histograms"]
    for name in ("cutflow", "n_minus_1/met"):
        assert twice[name].values() == pytest.approx(2 * once[name].values())
        assert twice[name].variances() == pytest.approx(4 * once[name].variances())


def test_the_tagged_pair_is_found_behind_harder_jets():
    events = [event | {"Jet": [HARD_JET, *event["Jet"]]} for event in EVENTS]
    assert event_loop.selected(events, replace(MEDIUM, b_jets="leading")) == []
    assert len(event_loop.selected(events, MEDIUM)) > 100
    assert_cutflow(process(events, MEDIUM)["histograms"], events, MEDIUM)


def test_a_met_cut_of_zero_keeps_events_without_any():
    events = [event | {"MissingET": [{"MET": 0.0, "Phi": 0.0}]} for event in EVENTS]
    counts = process(events, MEDIUM)["histograms"]["cutflow_unweighted"]
    assert counts["met"].value == counts["two_leptons"].value > 0


@pytest.mark.parametrize("cuts", [PAPER, MEDIUM], ids=["leading", "tagged"])
@pytest.mark.parametrize(("variation", "factor"), [("nominal", 1), ("jes_up", 1.02)])
def test_event_features_equal_a_plain_event_loop(variation, factor, cuts):
    events = EVENTS + [event | {"Jet": [*event["Jet"], HARD_JET]} for event in EVENTS[:200]]
    features = process(events, cuts, features=FEATURE_COLUMNS)["events"][variation][
        0
    ].graphs.features
    varied = [event_loop.with_scaled_jets(event, factor, cuts) for event in events]
    expected = [features_of(event, cuts) for event in event_loop.selected(varied, cuts)]
    minimised = {"mt2_bl", "mt2_b", "mt2_l", "log_higgsness", "log_topness"}  # tested on their own
    for name, column in zip(FEATURE_COLUMNS, features.T, strict=True):
        if name not in minimised:
            wanted = [float(event[name]) for event in expected]
            assert np.ptp(column) > 0, name
            assert column == pytest.approx(wanted, rel=1e-4, abs=1e-4), name
            if name in ("m_bb", "dr_ll"):
                assert column == pytest.approx(wanted, rel=1e-5), name
            if name == "n_jets":
                assert column.tolist() == wanted
    assert np.isfinite(features).all()


def test_features_of_an_empty_selection():
    (events,) = process(EVENTS, Cuts(met=1e6), features=FEATURE_COLUMNS)["events"]["nominal"]
    assert events.graphs.features.shape == (0, len(FEATURE_COLUMNS))


def test_an_event_beyond_the_size_limit_is_refused():
    event = event_loop.selected(EVENTS, PAPER)[0]
    with pytest.raises(InputError, match="the limit is 500"):
        process([event | {"Photon": [{"PT": 30.0, "Eta": 0.0, "Phi": 0.0}] * 500}])


def test_coffeas_own_runner_can_drive_the_processor(tmp_path):
    path = write_delphes(tmp_path / "events.root", EVENTS)
    runner = Runner(IterativeExecutor(), schema=BaseSchema, chunksize=300)
    output = runner({"d": {"files": {str(path): "Delphes"}}}, HiggsPairProcessor())
    assert_cutflow(output["d"]["histograms"], EVENTS, PAPER)


def process_nanoaod(path, **objects):
    events = NanoEventsFactory.from_root(
        {path: "Events"}, schemaclass=BaseSchema, metadata={"dataset": "d"}, mode="eager"
    ).events()
    chosen = SelectionSettings(nanoaod=NanoAODObjects(**objects))
    return HiggsPairProcessor(chosen).process(events)["d"]["histograms"]


def test_nanoaod_gives_the_same_cutflow_once_jets_are_cleaned(tmp_path):
    def cleaned(event):
        leptons = event_loop.leptons_of(event, PAPER)
        far = [j for j in event["Jet"] if all(event_loop.delta_r(j, x) >= 0.4 for x in leptons)]
        return event | {"Jet": far}

    path = write_nanoaod(tmp_path / "nano.root", EVENTS)
    expected = [cleaned(event) for event in EVENTS]
    assert event_loop.cutflow(expected, PAPER) != event_loop.cutflow(EVENTS, PAPER)
    assert_cutflow(process_nanoaod(path), expected, PAPER)


@pytest.mark.parametrize(
    ("choice", "emptied"),
    [
        ({"electron_id_min": 5}, "Electron"),
        ({"muon_isolation_max": 0.01}, "Muon"),
        ({"b_tag_min": 0.95}, "Jet"),
    ],
)
def test_nanoaod_working_points_are_applied(tmp_path, choice, emptied):
    path = write_nanoaod(tmp_path / "nano.root", EVENTS)
    expected = [event | {emptied: []} for event in EVENTS]
    assert_cutflow(process_nanoaod(path, cleaning_dr=0, **choice), expected, PAPER)
