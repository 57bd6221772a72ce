"""Each kind of item, against a plain loop over the events."""

import math
import re
from dataclasses import replace

import awkward as ak
import hist
import numpy as np
import pytest
from coffea.nanoevents.methods import vector
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis import Cut, Feature, Histogram, Region, Shift, Weight, branch, noise, variables
from hh_analysis.common.errors import DefinitionError
from hh_analysis.processors.definition.uncertainties import uncertainties
from hh_analysis.processors.result import NODE_COLUMNS, in_control
from hh_analysis.processors.settings import Bounds, Variations
from hh_analysis.processors.states.bbll.defaults import FEATURE_COLUMNS, MEDIUM
from tests import event_loop
from tests.event_files import random_events
from tests.processors.running import PAPER, process

EVENTS = random_events(500, seed=2)
SELECTED = event_loop.selected(EVENTS, PAPER)
AXIS = hist.axis.Regular(10, 0, 400)


def pt_bb_of(event):
    first, second = (event_loop.four_momentum(jet) for jet in event_loop.b_pair(event, PAPER))
    return math.hypot(first[1] + second[1], first[2] + second[2])


def weights_of(events):
    return np.array([event["Event"][0]["Weight"] for event in events])


def pt_bb(events):
    return (events.b1 + events.b2).pt


@settings(max_examples=5)
@given(st.floats(120, 230), st.floats(235, 400))
def test_a_cut_gets_the_last_row_and_lets_go_in_its_own_histogram(above, below):
    cut = Cut("boost", pt_bb, above=above, below=below, axis=AXIS)
    histograms = process(EVENTS, definition=[cut])["histograms"]
    kept = [event for event in SELECTED if above < pt_bb_of(event) < below]
    assert list(histograms["cutflow"].axes[0])[-2:] == ["m_bb", "boost"]
    assert histograms["cutflow_unweighted"].values()[-2:].tolist() == [len(SELECTED), len(kept)]
    assert histograms["cutflow"]["boost"].value == pytest.approx(weights_of(kept).sum())
    assert histograms["n_minus_1/boost"].values() == pytest.approx(
        np.histogram(list(map(pt_bb_of, SELECTED)), AXIS.edges, weights=weights_of(SELECTED))[0]
    )


def test_a_cut_of_an_existing_name_takes_its_place():
    cut = Cut("dr_ll", variables.dr_ll, below=0.6)
    counts = process(EVENTS, definition=[cut])["histograms"]["cutflow_unweighted"].values()
    assert counts.tolist() == event_loop.cutflow(EVENTS, replace(PAPER, dr_ll=0.6))[0]


def test_a_config_cuts_on_any_variable_from_either_side():
    bounds = {"pt_bb": Bounds(below=220), "dr_ll": Bounds(above=0.4)}
    counts = process(EVENTS, bounds=bounds)["histograms"]["cutflow_unweighted"]
    distances = [event_loop.delta_r(*event_loop.leptons_of(event, PAPER)) for event in SELECTED]
    kept = [e for e, dr in zip(SELECTED, distances, strict=True) if dr > 0.4 and pt_bb_of(e) < 220]
    assert 0 < counts["pt_bb"].value == len(kept) < counts["m_bb"].value < len(SELECTED)


def test_the_built_in_variables_are_the_networks_features():
    assert tuple(variables.VARIABLES) == FEATURE_COLUMNS


def test_a_histogram_takes_lists_and_leaves_out_none():
    definition = [
        Histogram("jets", lambda events: events.jets.pt, AXIS),
        Histogram("third", lambda events: ak.firsts(events.jets[:, 2:]).pt, AXIS),
    ]
    histograms = process(EVENTS, definition=definition)["histograms"]
    for name, part in (("jets", slice(None)), ("third", slice(2, 3))):
        each = [
            weight
            * np.histogram([j["PT"] for j in event_loop.jets_of(e, PAPER)[part]], AXIS.edges)[0]
            for e, weight in zip(SELECTED, weights_of(SELECTED), strict=True)
        ]
        assert histograms[name].values() == pytest.approx(np.sum(each, axis=0))
        assert histograms[name].variances() == pytest.approx(np.sum(np.square(each), axis=0))


def test_features_are_stored_by_name():
    feature = Feature("boost", pt_bb)
    output = process(EVENTS, definition=[feature], features=("met", "boost"))
    graphs = output["events"]["nominal"][0].graphs.with_features(["boost"])
    assert graphs.features[:, 0] == pytest.approx(list(map(pt_bb_of, SELECTED)), rel=1e-6)


def test_a_weight_corrects_and_its_sides_stand_in_for_its_nominal_factor():
    definition = [
        Weight("a", lambda e: ak.where(e.met.pt > 50, 0.0, 2.0), up=lambda e: e.met.pt / 10),
        Weight("b", lambda e: 3, processes=["d"]),
        Weight("c", lambda e: 5, down=lambda e: 4, processes=["another"]),
    ]
    output = process(EVENTS, definition=definition)
    met, (events,) = (
        np.array([e["MissingET"][0]["MET"] for e in SELECTED]),
        output["events"]["nominal"],
    )
    assert events.weight == pytest.approx(weights_of(SELECTED) * 6 * (met <= 50))
    assert events.varied_weights.keys() == {"a_up", "btag_up", "btag_down"}
    assert events.varied_weights["a_up"] == pytest.approx(weights_of(SELECTED) * 3 * met / 10)
    cutflow = output["histograms"]["cutflow"]
    assert cutflow["m_bb"].value == pytest.approx(events.weight.sum())
    assert cutflow["all"].value == pytest.approx(weights_of(EVENTS).sum())


def test_data_are_neither_weighted_nor_shifted():
    definition = [Weight("a", lambda e: 2), Shift("b", up=lambda e: {"jets": e.jets * 2})]
    output = process(EVENTS, definition=definition, metadata={"data": True})["events"]
    assert list(output) == ["nominal"]
    assert output["nominal"][0].weight.tolist() == [1] * len(SELECTED)


def test_a_shift_moves_events_in_and_out_and_met_follows():
    def softer(event):
        (met,), accepted = event["MissingET"], event_loop.leptons_of(event, PAPER)
        x, y = (
            met["MET"] * f(met["Phi"]) + 0.3 * sum(each["PT"] * f(each["Phi"]) for each in accepted)
            for f in (math.cos, math.sin)
        )
        moved = {n: [p | {"PT": 0.7 * p["PT"]} for p in event[n]] for n in ("Electron", "Muon")}
        return event | moved | {"MissingET": [{"MET": math.hypot(x, y), "Phi": math.atan2(y, x)}]}

    shift = Shift("soft", down=lambda events: {"leptons": events.leptons * 0.7})
    output = process(EVENTS, definition=[shift])["events"]
    (nominal,), (moved,) = output["nominal"], output["soft_down"]
    expected = [n for n, e in enumerate(EVENTS) if event_loop.cuts_passed(softer(e), PAPER) == 7]
    assert moved.entry.tolist() == expected
    assert set(expected) - set(nominal.entry)
    assert set(nominal.entry) - set(expected)
    identity = dict(zip(nominal.entry, nominal.identity, strict=True))
    assert all(
        identity.get(n, own) == own for n, own in zip(moved.entry, moved.identity, strict=True)
    )


def test_variations_give_the_same_events_in_batches_of_any_size(monkeypatch):
    together = process(EVENTS)["events"]
    monkeypatch.setattr("hh_analysis.processors.selecting.chunk._MOST_TOGETHER", 1)
    for name, (events,) in process(EVENTS)["events"].items():
        np.testing.assert_equal(events.arrays(""), together[name][0].arrays(""))


def test_noise_is_gaussian_and_belongs_to_the_object():
    flat = ak.zip(
        dict(zip(("pt", "eta", "phi"), np.random.default_rng(0).random((3, 30_000)), strict=True))
    )
    drawn = ak.to_numpy(noise(flat))
    assert (drawn.mean(), drawn.std(), np.mean(abs(drawn) > 2)) == pytest.approx(
        (0, 1, 0.0455), abs=0.012
    )
    assert (
        noise(ak.unflatten(flat, 3)[::-1, 1:]).to_list() == drawn.reshape(-1, 3)[::-1, 1:].tolist()
    )


def test_regions_are_disjoint_and_controls_fail_the_selection():
    definition = [
        Region("hard", lambda e: pt_bb(e) > 200),
        Region("hardest", lambda e: pt_bb(e) > 260),
        Region("side", lambda e: e.bb.mass > 100, inverts=["m_bb"]),
        Histogram("side_mass", variables.m_bb, hist.axis.Regular(1, 140, 1e4), region="side"),
    ]
    output = process(EVENTS, definition=definition)
    (selected,), (control,) = (output["events"][n] for n in ("nominal", in_control("nominal")))
    assert selected.region.tolist() == [(pt > 200) + (pt > 260) for pt in map(pt_bb_of, SELECTED)]
    heavy = event_loop.selected(EVENTS, replace(PAPER, m_bb=(140, math.inf)))
    assert len(heavy) > 10
    assert [EVENTS[n] for n in control.entry] == heavy
    assert output["histograms"]["side_mass"].values() == pytest.approx([weights_of(heavy).sum()])


def test_branch_reads_the_file_for_events_and_for_objects():
    functions = {
        "of_event": lambda e: branch(e, "MissingET.MET") - e.met.pt,
        "of_jet": lambda e: branch(e.b2, "PT") - e.b2.pt,
        "of_lepton": lambda e: branch(e.l1, "Eta") - e.l1.eta,
        "of_jets": lambda e: ak.sum(abs(branch(e.jets, "Jet.Phi") - e.jets.phi), axis=1),
        "of_none": lambda e: ak.fill_none(
            branch(third := ak.firsts(e.jets[:, 2:]), "Mass") - third.mass, 0
        ),
    }
    definition = [Feature(*pair) for pair in functions.items()]
    (events,) = process(EVENTS, definition=definition, features=tuple(functions))["events"][
        "nominal"
    ]
    assert events.graphs.features.tolist() == [[0] * 5] * len(SELECTED)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (Cut("a", lambda e: e.b3.pt, above=1), "no field named 'b3'"),
        (Cut("a", lambda e: e.b1.pt), "are bounds missing"),
        (Cut("a", lambda e: e.jets.pt, above=1), "one number for each event"),
        (Cut("a", lambda e: ak.sum(e.jets.pt), above=1), "needs axis=1"),
        (Cut("a", lambda e: e.b1.pt[1:], above=1), r"\d+ values for \d+ events"),
        (Cut("a", lambda e: np.sqrt(e.b1.eta), above=1), "NaN"),
        (Cut("a", lambda e: ak.firsts(e.photons).pt, above=1), "ak.fill_none"),
        (Cut("a", lambda e: branch(e, "Rho"), above=1), "no branch Rho"),
        (Cut("a", lambda e: branch(e.bb, "PT"), above=1), "not sums"),
        (Cut("two_b_jets", lambda e: e.l1.pt, above=1), "no field named 'l1'"),
        (Histogram("a", lambda e: e.b1, AXIS), "must give numbers"),
        (Histogram("a", pt_bb, AXIS, region="top"), "no region 'top'"),
        (Weight("a", up=lambda e: 1 / (0 * e.b1.pt)), "infinite"),
        (Weight("a", up=lambda e: ak.sum(e.b1.pt)), "needs axis=1"),
        (Shift("a", up=lambda e: e.jets * 2), "must return a dict"),
        (Shift("a", up=lambda e: {"jets": e.jets[:, 1:]}), "neither add nor remove"),
        (Region("a", inverts=["mbb"]), "no cut 'mbb'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_item_is_named_with_its_line(item, cause):
    place = re.escape(f"{__file__}, line {item.origin[1]}: {item}: ")
    with pytest.raises(DefinitionError, match=f"^{place}.*{cause}"):
        process(EVENTS, definition=[item])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Cut("../a", pt_bb), "a name is a letter"),
        (lambda: Cut("a", "pt_bb"), "must be a function"),
        (lambda: Cut("a", pt_bb, above="5"), "must be a number"),
        (lambda: Cut("a", pt_bb, above=5, below=5), "no value is both"),
        (lambda: Histogram("a", pt_bb, [0, 1]), "must be a hist.axis"),
        (lambda: Histogram("a", pt_bb, hist.axis.IntCategory([5, 7])), "must be a hist.axis"),
        (lambda: Weight("luminosity", up=pt_bb), "uses that name"),
        (lambda: Weight("a", up=pt_bb, processes=[]), "processes is empty"),
        (lambda: Shift("a"), "needs up or down"),
        (lambda: Region("a"), "needs a condition"),
        (lambda: process(EVENTS, definition=[Weight("a", pt_bb), Shift("a", up=pt_bb)]), "already"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_item_that_makes_no_sense_is_refused(make, cause):
    with pytest.raises(DefinitionError, match=f"test_definition.py, line .*{cause}"):
        make()


def test_the_jet_mass_variation_smears_masses_and_nothing_else():
    loose = replace(PAPER, m_bb=(0, math.inf))
    output = process(EVENTS, loose, variations=Variations(jet_mass_resolution=0.2))["events"]
    before, after = (output[name][0].graphs.nodes for name in ("nominal", "jmr_up"))
    pt, mass = NODE_COLUMNS.index("pt"), NODE_COLUMNS.index("mass")
    assert after[:, pt] == pytest.approx(before[:, pt])
    is_jet = before[:, mass] != 0
    logarithms = np.log(after[is_jet, mass] / before[is_jet, mass])
    assert (logarithms.mean(), logarithms.std()) == pytest.approx((0, 0.2), abs=0.02)


def test_the_resolution_variations_smear_jets_and_each_axis_of_the_met():
    sizes = Variations(jet_mass_resolution=0.2, jet_energy_resolution=0.05, met_resolution_gev=15)
    moves = {item.name: item.up for item in uncertainties(sizes)}
    rng = np.random.default_rng(0)
    columns = dict(zip(("pt", "eta", "phi", "mass"), rng.uniform(1, 3, (4, 5000)), strict=True))
    columns["pt"] = 50 * columns["pt"]
    vectors = ak.zip(columns, with_name="PtEtaPhiMLorentzVector", behavior=vector.behavior)
    events = ak.zip({"jets": vectors[:, None], "met": vectors}, depth_limit=1)

    met = moves["met_resolution"](events)["met"]
    draws = [
        (met.pt * np.cos(met.phi) - vectors.px) / 15,
        (met.pt * np.sin(met.phi) - vectors.py) / 15,
    ]
    assert np.cov(np.array(draws)) == pytest.approx(np.eye(2), abs=0.06)
    draws = [
        np.log(moves["jer"](events)["jets"].pt[:, 0] / vectors.pt) / 0.05,
        np.log(moves["jmr"](events)["jets"].mass[:, 0] / vectors.mass) / 0.2,
    ]
    assert np.cov(np.array(draws)) == pytest.approx(np.eye(2), abs=0.06)


def test_each_mistagged_jet_scales_the_weight():
    (events,) = process(EVENTS, MEDIUM, variations=Variations(mistag=0.2))["events"]["nominal"]
    mistags = [
        sum(jet["BTag"] & 1 and jet["Flavor"] != 5 for jet in event_loop.jets_of(event, MEDIUM))
        for event in event_loop.selected(EVENTS, MEDIUM)
    ]
    assert {0, 1} <= set(mistags)
    for side, factor in (("up", 1.2), ("down", 0.8)):
        ratio = events.varied_weights[f"mistag_{side}"] / events.weight
        assert ratio == pytest.approx(factor ** np.array(mistags))
