"""Objects and picks of any kind, against a plain loop over the events."""

from itertools import combinations

import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis import Cut, Objects, Pick, Region, Shift, branch
from hh_analysis.common.errors import DefinitionError
from tests import event_loop
from tests.event_files import random_events
from tests.event_loop import accepted, pair_mass
from tests.processors.running import PAPER, process

EVENTS = random_events(300, seed=7)
JETS, LEPTONS = Objects("jets", pt=25, eta=2.5), Objects("leptons", pt=40, eta=2.5)


def blank(*definition, events=EVENTS, **more):
    return process(events, definition=definition, state="blank", **more)


def counts(output):
    histogram = output["histograms"]["cutflow_unweighted"]
    return dict(zip(histogram.axes[0], histogram.values(), strict=True))


def entries(output, variation="nominal"):
    return output["events"][variation][0].entry.tolist()


def jets(event):
    return accepted(event["Jet"], 25, 2.5)


def tagged(event):
    return [jet for jet in jets(event) if jet["BTag"] & 1]


def leptons(event):
    return accepted(event["Electron"] + event["Muon"], 40, 2.5)


ROWS = {
    "met": (Cut("met", lambda e: e.met.pt, above=40), lambda e: e["MissingET"][0]["MET"] > 40),
    "tags": (
        Pick("tags", ["b1", "b2"], of="jets", where=lambda j: j.tagged),
        lambda e: len(tagged(e)) >= 2,
    ),
    "few": (Cut("few", lambda e: ak.num(e.jets), below=4), lambda e: len(jets(e)) < 4),
    "lepton": (Pick("lepton", "l", of="leptons", exactly=True), lambda e: len(leptons(e)) == 1),
}


@settings(max_examples=6)
@given(st.permutations(list(ROWS)), st.integers(1, 4))
def test_the_cutflow_follows_the_list_in_any_order(order, size):
    output, left = blank(JETS, LEPTONS, *(ROWS[name][0] for name in order[:size])), EVENTS
    expected = {"all": len(left)}
    for name in order[:size]:
        left = list(filter(ROWS[name][1], left))
        expected[name] = len(left)
    assert list(counts(output).items()) == list(expected.items())
    assert [EVENTS[n] for n in entries(output)] == left != []


@pytest.mark.parametrize("among", [None, 3])
def test_a_pick_takes_the_combination_with_the_smallest_value(among):
    def nearest(event):
        pairs = combinations(jets(event)[:among], 2)
        return min(pairs, key=lambda pair: abs(pair_mass(*pair) - 80), default=None)

    pick = Pick(
        "w", ["j1", "j2"], of="jets", among=among, sum="w", smallest=lambda e: abs(e.w.mass - 80)
    )
    output = blank(JETS, pick, Cut("hard", lambda e: e.j2.pt / e.w.mass, above=0.6))
    pairs = list(map(nearest, EVENTS))
    kept = [n for n, pair in enumerate(pairs) if pair and pair[1]["PT"] / pair_mass(*pair) > 0.6]
    assert entries(output) == kept
    assert sum(bool(p) and list(p) != jets(e)[:2] for p, e in zip(pairs, EVENTS, strict=True)) > 20


def test_an_infinite_value_keeps_a_pick_off_the_objects_of_an_earlier_one():
    first = Pick("b", "b", of="jets", where="tagged")
    other = Pick(
        "j", "j", of="jets", smallest=lambda e: np.where(e.j.index == e.b.index, np.inf, -e.j.pt)
    )
    output = blank(JETS, first, other, Cut("softer", lambda e: e.j.pt < e.b.pt))
    both = [e for e in EVENTS if tagged(e) and len(jets(e)) > 1]
    assert counts(output)["j"] == len(both)
    assert counts(output)["softer"] == sum(jets(e)[0] is tagged(e)[0] for e in both)


def test_a_pick_replaces_the_presets():
    def flipped(event):
        first = event_loop.leptons_of(event, PAPER)[:1]
        return event | {
            name: [x | {"Charge": -x["Charge"]} if x in first else x for x in event[name]]
            for name in ("Electron", "Muon")
        }

    events = list(map(flipped, EVENTS))
    same_sign = Pick("two_leptons", ["l1", "l2"], of="leptons", exactly=True, charge=2)
    found = counts(process(events, definition=[same_sign]))
    assert list(found.values()) == event_loop.cutflow(EVENTS, PAPER)[0]


def test_a_pick_added_to_the_preset_gets_the_last_row():
    found = counts(process(EVENTS, definition=[Pick("photon", "y", of="photons")]))
    with_photon = [e for e in event_loop.selected(EVENTS, PAPER) if accepted(e["Photon"], 25, 2.5)]
    assert list(found.values()) == [*event_loop.cutflow(EVENTS, PAPER)[0], len(with_photon)]


def test_objects_count_only_where_their_condition_holds():
    light = Objects("jets", pt=25, eta=2.5, where=lambda j: branch(j, "Flavor") != 5)
    (events,) = blank(light)["events"]["nominal"]
    expected = [1 + sum(jet["Flavor"] != 5 for jet in jets(event)) for event in EVENTS]
    assert events.graphs.sizes.tolist() == expected


def test_any_collection_of_the_file_can_be_nodes_and_be_shifted():
    definition = [
        Objects("mine", source="Muon", pt=50),
        Objects("Photon", nodes=False),
        Pick("one", "m", of="mine"),
        Shift("scale", up=lambda e: {"mine": e.mine * 1.2}),
    ]
    output = blank(*definition)
    assert list(output["events"]) == ["nominal", "scale_up"]
    for variation, factor in (("nominal", 1), ("scale_up", 1.2)):
        graphs = output["events"][variation][0].graphs
        muons = [x for event in EVENTS for x in accepted(event["Muon"], 50 / factor, np.inf)]
        columns = dict(zip(graphs.node_columns, graphs.nodes.T, strict=True))
        assert graphs.node_columns[10:] == ("mine",)
        assert (columns["mine"] + columns["met"] == 1).all()
        own = columns["mine"] == 1
        assert 1000 * columns["pt"][own] == pytest.approx([factor * x["PT"] for x in muons])
        assert columns["charge"][own].tolist() == [x["Charge"] for x in muons]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [Pick("a", "x", of="taus")], r"no Objects\('taus'"),
        (lambda: [Pick("a", "met", of="jets")], "'met' is taken"),
        (lambda: [Pick("a", "x", of="jets", marks="pt")], "'pt' is taken"),
        (lambda: [Pick("a", "x", of="jets"), Pick("b", "x", of="jets")], "gives the name 'x'"),
        (lambda: [Pick("a", [], of="jets")], "a list of names"),
        (lambda: [Pick("a", ["x", "y"], of="jets", among=1)], "among must be"),
        (lambda: [Pick("a", "x", of="jets", charge=1)], "the jets have none"),
        (lambda: [Pick("a", "x", of="jets", where=lambda j: j.pt)], "True or False for each"),
        (lambda: [Pick("a", "x", of="jets", where=lambda j: j[j.tagged].tagged)], "for each"),
        (lambda: [Pick("a", "x", of="jets"), Region("r", inverts="a")], "only a Cut"),
        (lambda: [Objects("tracks")], "lacks the branches EFlowTrack.PT"),
        (lambda: [Objects("taus")], "lacks the branch Jet.TauTag"),
        (lambda: [Objects("leptons", pt=-1)], "pt must be at least 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_final_state_is_named_with_its_line(make, cause):
    with pytest.raises(DefinitionError, match=f"test_final_states.py, line .*{cause}"):
        blank(JETS, *make())


def test_a_pick_that_would_break_the_presets_cuts_is_refused():
    with pytest.raises(DefinitionError, match=r"must pick l1 and l2 .*--preset blank"):
        process(EVENTS, definition=[Pick("two_leptons", "l", of="leptons")])
