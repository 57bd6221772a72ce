import awkward as ak
import numpy as np
import pytest

from processors.settings import WIDE, Cuts
from simulation import slim
from tests import event_loop
from tests.event_files import collections, random_events

EVENTS = random_events(1500, seed=3)


def forced():
    columns = {**collections(EVENTS), "Weight": np.ones(len(EVENTS)), "Entry": range(len(EVENTS))}
    return slim.force_tags(ak.zip(columns, depth_limit=1))


def test_forced_tags_are_weighted_by_their_chance():
    for event, result in zip(EVENTS, forced().tolist(), strict=True):
        jets = event_loop.accepted(event["Jet"], 0, 2.5)
        assert [j["BTag"] for j in result["Jet"]] == [
            j["BTag"] | (i < 2) for i, j in enumerate(jets)
        ]
        chance = np.prod([0.75 if jet["Flavor"] == 5 else 0.01 for jet in jets[:2]])
        assert result["Weight"] == pytest.approx(chance)


@pytest.mark.parametrize("cuts", [Cuts(), WIDE])
@pytest.mark.parametrize("jet_scale", [0.95, 1.0, 1.05])
def test_the_skim_keeps_every_event_that_a_covered_selection_needs(cuts, jet_scale):
    events = forced()
    kept = set(slim.skim(events).Entry.tolist())
    needed = {
        event["Entry"]
        for event in events.tolist()
        if event_loop.cuts_passed(event_loop.with_scaled_jets(event, jet_scale, cuts), cuts) == 7
    }
    assert len(needed) > 100
    assert needed < kept
    assert len(kept) < 0.6 * len(EVENTS)
