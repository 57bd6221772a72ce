"""Control regions that are selected with other items, against a plain loop over the events."""

from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from hh_analysis import (
    AnalysisError,
    Cut,
    Objects,
    Pick,
    Region,
    branch,
    load_definition,
    variables,
)
from hh_analysis.processors.result import in_control
from hh_analysis.workflow.outputs.writing import read_json
from tests import event_loop
from tests.event_files import random_events, write_delphes, write_nanoaod, write_shard
from tests.processors.running import PAPER, process
from tests.workflow.selections import analysis

SAME_SIGN = load_definition(Path(__file__).parents[2] / "examples/same_sign.py")
WIDE = Region("wide", replaces=[Cut("m_bb", variables.m_bb, above=60)])


def flipped(event):
    return event | {"Muon": [x | {"Charge": -x["Charge"]} for x in event["Muon"]]}


EVENTS = list(map(flipped, random_events(300, seed=4)))


def passing(events, cuts=PAPER):
    return {n for n, event in enumerate(events) if event_loop.cuts_passed(event, cuts) == 7}


def of_same_sign(events):
    def with_one_flipped(event):
        first = event_loop.leptons_of(event, PAPER)[:1]
        return event | {
            name: [x | {"Charge": -x["Charge"]} if x in first else x for x in event[name]]
            for name in ("Electron", "Muon")
        }

    return passing(map(with_one_flipped, events))


@pytest.mark.parametrize(("variation", "factor"), [("nominal", 1), ("jes_up", 1.02)])
def test_each_region_has_its_own_events_and_none_twice(variation, factor):
    light = Region("light", lambda e: e.bb.mass < 90, inverts="m_bb")
    tight = Region("tight", replaces=Objects("leptons", pt=25, eta=2.5))
    output = process(EVENTS, definition=[light, *SAME_SIGN, WIDE, tight])["events"]
    events = [event_loop.with_scaled_jets(event, factor, PAPER) for event in EVENTS]
    selected, below = passing(events), passing(events, replace(PAPER, m_bb=(0, 90)))
    with_soft = passing(events, replace(PAPER, lepton_pt=25)) - selected
    wide = passing(events, replace(PAPER, m_bb=(60, np.inf))) - selected - below
    (control,) = output[in_control(variation)]
    assert set(output[variation][0].entry) == selected
    for number, expected in enumerate((below, of_same_sign(events), wide, with_soft), start=1):
        assert sorted(control.entry[control.region == number]) == sorted(expected) != []
    assert control.weight == pytest.approx([EVENTS[n]["Event"][0]["Weight"] for n in control.entry])


def test_regions_with_no_tag_and_with_three():
    def tags(event):
        return sum(jet["BTag"] & 1 for jet in event_loop.jets_of(event, PAPER))

    def with_tags(event, tag):
        return event | {"Jet": [jet | {"BTag": tag} for jet in event["Jet"]]}

    def pair(**rule):
        return Pick("two_b_jets", ["b1", "b2"], of="jets", **rule)

    def count(events):
        return ak.sum(events.jets.tagged, axis=1)

    events = [with_tags(e, n % 3) if n % 3 < 2 else e for n, e in enumerate(random_events(300, 5))]
    definition = [
        pair(where="tagged", exactly=True),
        Region("none", lambda e: count(e) == 0, replaces=[pair()]),
        Region("three", lambda e: count(e) == 3, replaces=[pair(where="tagged")]),
    ]
    (control,) = process(events, definition=definition)["events"][in_control("nominal")]
    none = {n for n in passing(with_tags(e, 1) for e in events) if tags(events[n]) == 0}
    three = {n for n in passing(events, replace(PAPER, b_jets="tagged")) if tags(events[n]) == 3}
    for number, expected in enumerate((none, three), start=1):
        assert sorted(control.entry[control.region == number]) == sorted(expected) != []


def test_a_region_can_take_the_leptons_that_the_list_rejects():
    def leptons(**rule):
        return Objects("leptons", pt=PAPER.lepton_pt, eta=PAPER.lepton_eta, **rule)

    def with_good_leptons(event):
        return event | {n: [x for x in event[n] if x["Phi"] < 2] for n in ("Electron", "Muon")}

    definition = [
        leptons(where=lambda ls: branch(ls, "Phi") < 2),
        Region("loose", replaces=[leptons()]),
    ]
    (control,) = process(EVENTS, definition=definition)["events"][in_control("nominal")]
    expected = passing(EVENTS) - passing(map(with_good_leptons, EVENTS))
    assert sorted(control.entry) == sorted(expected) != []


def test_two_files_with_the_same_events_of_a_region_are_refused(tmp_path):
    twins = [EVENTS[n] for n in of_same_sign(EVENTS)]
    files = [write_delphes(tmp_path / f"{n}.root", twins[n:]) for n in (0, 1)]
    with pytest.raises(AnalysisError, match="hold the same events"):
        analysis(tmp_path, {"tt": (files, {"xsec_fb": 1})}, SAME_SIGN).select()


def test_recorded_events_count_once_and_the_row_before_a_replaced_cut_is_hidden(tmp_path):
    datasets = {
        name: ([write_nanoaod(tmp_path / f"{name}.root", own)], {"data": True, "process": "run"})
        for name, own in (("a", EVENTS[:200]), ("b", EVENTS))
    }
    run = analysis(tmp_path, datasets, [*SAME_SIGN, WIDE], nanoaod={"cleaning_dr": 0})
    selection, count = run.select(), len(of_same_sign(EVENTS))
    regions = [d.column("region", in_control("nominal")) for d in selection.datasets]
    assert np.sum(np.concatenate(regions) == 1) == count
    assert selection.histograms["run"]["pt_l2_same_sign"].sum(flow=True).value == count
    shown = [row["cut"] for row in read_json(tmp_path / "results/cutflow.json")["run"]]
    assert "m_ll" not in shown
    assert "met" in shown


def test_samples_that_lack_a_regions_events_are_refused(tmp_path):
    shard = write_shard(tmp_path / "a.root", EVENTS, 1000, reach={"m_bb_high": 200})
    with pytest.raises(AnalysisError, match="m_bb goes up to inf"):
        analysis(tmp_path, {"tt": ([shard], {"xsec_fb": 1})}, [WIDE]).select()


def test_only_an_item_of_the_list_can_be_replaced():
    with pytest.raises(AnalysisError, match="Region 'a': the list has no Cut 'mbb' to replace"):
        process(EVENTS, definition=[Region("a", replaces=[Cut("mbb", variables.m_bb, above=9)])])
