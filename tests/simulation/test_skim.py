from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import uproot

from hh_analysis.processors.settings import Cuts
from hh_analysis.simulation.detected import COLLECTIONS
from hh_analysis.simulation.shards import records_in
from hh_analysis.simulation.skim import SKIM, in_skim
from hh_analysis.workflow.inputs.fileset import BUNDLE
from tests import event_loop
from tests.event_files import collections, random_events


def test_the_mark_agrees_with_an_event_loop():
    events = random_events(1500, seed=3)
    cuts = replace(Cuts(jet_pt=0, met=0), **SKIM)
    expected = [event_loop.cuts_passed(event, cuts) == 7 for event in events]
    columns = collections(events)
    columns["Jet"] = ak.with_field(columns["Jet"], columns["Jet"].BTag & 1, "BTag")
    assert 100 < sum(expected) < 1000
    assert in_skim(ak.zip(columns, depth_limit=1)).tolist() == expected


@pytest.mark.parametrize("process", ["hh", "tt"])
def test_every_event_of_a_skimmed_shard_would_be_marked(process):
    """Otherwise it would count twice beside complete shards."""
    path, record = next(
        (path, record)
        for path, record in records_in(BUNDLE.parent).items()
        if path.parent.name == process and record["format"] == 1
    )
    with uproot.open(path) as file:
        flat = file["Delphes"].arrays(how=dict)
    events = {
        name: ak.zip({k.split(".")[1]: v for k, v in flat.items() if k.startswith(f"{name}.")})
        for name in COLLECTIONS[:3]
    }
    marks = in_skim(ak.zip(events, depth_limit=1))
    assert len(marks) > 100
    assert marks.all()
    assert all(np.array_equal(record["coverage"][name], cut) for name, cut in SKIM.items())
