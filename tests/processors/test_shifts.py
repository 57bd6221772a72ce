"""A shift that reorders or relabels objects, against a plain loop over the changed events."""

import awkward as ak
import numpy as np
import pytest

from hh_analysis import Shift, noise
from hh_analysis.common.errors import DefinitionError
from hh_analysis.processors.errors import InputError
from hh_analysis.processors.settings import Variations
from hh_analysis.processors.states.bbll.defaults import MEDIUM
from tests import event_loop
from tests.event_files import random_events
from tests.processors.running import PAPER, process

EVENTS = random_events(400, seed=5)
NO_OTHERS = Variations(jet_energy_scale=0, b_tag=0)


def moved(function, cuts=PAPER, events=EVENTS, **more):
    output = process(
        events, cuts, definition=[Shift("a", up=function)], variations=NO_OTHERS, **more
    )
    return output["events"]["a_up"][0]


def falling(objects):
    return objects[ak.argsort(objects.pt, ascending=False)]


def bare(objects, **changes):
    return ak.zip({n: getattr(objects, n) for n in ("pt", "eta", "phi", "mass")} | changes)


@pytest.mark.parametrize("name", ["jets", "leptons"])
@pytest.mark.parametrize(
    "change",
    [
        lambda objects: objects,
        lambda objects: ak.with_field(objects, objects.pt * 1.1, "pt"),
        lambda objects: objects * 1.1,
        lambda objects: objects * np.exp(0.1 * noise(objects)),
        bare,
    ],
    ids=["none", "field", "scaled", "smeared", "zipped"],
)
def test_the_order_of_the_objects_makes_no_difference(name, change):
    expected = moved(lambda e: {name: change(e[name])})
    assert len(expected.entry) > 50
    for function in (
        lambda e: {name: falling(change(e[name]))},
        lambda e: {name: change(e[name][:, ::-1])},
    ):
        found = moved(function)
        assert found.entry.tolist() == expected.entry.tolist()
        assert found.graphs.nodes == pytest.approx(expected.graphs.nodes)


@pytest.mark.parametrize("cuts", [PAPER, MEDIUM], ids=["leading", "tagged"])
@pytest.mark.parametrize(
    "tag", [lambda tagged, pt: tagged & (pt < 150), lambda tagged, pt: tagged | (pt > 60)]
)
def test_tags_that_are_lost_or_gained_decide_which_events_pass(cuts, tag):
    def retagged(event):
        jets = [j | {"BTag": int(tag(j["BTag"] % 2 == 1, j["PT"] * 1.0))} for j in event["Jet"]]
        return event | {"Jet": jets}

    def passing(events):
        return [n for n, event in enumerate(events) if event_loop.cuts_passed(event, cuts) == 7]

    def function(e):
        return {"jets": falling(ak.with_field(e.jets, tag(e.jets.tagged, e.jets.pt), "tagged"))}

    assert moved(function, cuts).entry.tolist() == passing(map(retagged, EVENTS)) != passing(EVENTS)


def test_a_flipped_charge_lets_in_the_events_of_one_sign():
    def flipped(e):
        charge = ak.where(e.leptons.flavour == 11, -e.leptons.charge, e.leptons.charge)
        return {"leptons": ak.with_field(e.leptons, charge, "charge")}

    def by_hand(event):
        return event | {"Electron": [x | {"Charge": -x["Charge"]} for x in event["Electron"]]}

    expected = [n for n, e in enumerate(EVENTS) if event_loop.cuts_passed(by_hand(e), PAPER) == 7]
    assert moved(flipped).entry.tolist() == expected


def test_objects_may_turn_far_if_they_keep_their_order():
    mirrored = moved(lambda e: {n: bare(e[n], eta=-e[n].eta) for n in ("jets", "leptons")})
    assert [EVENTS[n] for n in mirrored.entry] == event_loop.selected(EVENTS, PAPER)


@pytest.mark.parametrize(
    ("jets", "cause"),
    [
        (lambda j: falling(bare(j, eta=j.eta + 0.01 * noise(j))), "both reorders and turns"),
        (lambda j: j[0 * ak.local_index(j)], "neither add nor remove"),
        (lambda j: j[0 * ak.local_index(j)] * 1.1, "gives two jets the direction of one"),
        (lambda j: ak.with_field(j, j.pt / 100, "tagged"), "tagged must be True or False"),
        (lambda j: ak.with_field(j, j.pt > 50, "btag"), "'btag' of its jets has no effect"),
        (lambda j: ak.with_field(j, 2 * j.pt, "Pt"), "'Pt' of its jets has no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_shift_that_cannot_mean_what_it_says_is_refused(jets, cause):
    with pytest.raises(DefinitionError, match=f"Shift 'a': .*{cause}"):
        moved(lambda e: {"jets": jets(e.jets)})


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_built_in_variable_that_fails_on_moved_events_blames_the_shift_and_not_the_file():
    with pytest.raises(DefinitionError, match=r"Shift 'a': the moved events cannot be used.*'met'"):
        moved(lambda e: {"met": e.met * 1e60}, features=("met",))

    crowd = [{"PT": 30.0, "Eta": 0.0, "Phi": 0.0}] * 600
    crowded = [event | {"Photon": crowd} for event in event_loop.selected(EVENTS, PAPER)[:2]]
    with pytest.raises(InputError, match="the limit is 500"):
        moved(lambda e: {"met": e.met * 2}, events=crowded)
