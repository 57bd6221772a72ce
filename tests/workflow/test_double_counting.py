"""Recorded events count once, and repeated simulated ones are refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.processors.errors import InputError
from hh_analysis.processors.states.bbll.defaults import Cuts
from tests import event_loop
from tests.event_files import random_events, write_delphes, write_nanoaod, write_shard
from tests.workflow.selections import analysis

EVENTS = random_events(150, seed=31)
NUMBERS = [(7 + n % 2, n // 2 % 3, 2**40 + n // 6) for n in range(len(EVENTS))]
XSEC = {"xsec_fb": 1.0}
SIGNAL = XSEC | {"signal": True}
DATA = {"data": True, "process": "data"}


def select(folder, datasets, chunk_size=1000):
    changes = {"nanoaod": {"cleaning_dr": 0}, "input": {"chunk_size": chunk_size}}
    return analysis(folder, datasets, **changes).select()


def recorded(path, indices):
    return write_nanoaod(path, [EVENTS[n] for n in indices], numbers=[NUMBERS[n] for n in indices])


def counts(events):
    return event_loop.cutflow(events, Cuts())[0]


def found_counts(selection):
    return [row.events for row in selection.cutflow["data"]]


def remeasured(event):
    """As another pass through the detector, or another reconstruction, would give it."""
    return event | {"Jet": [jet | {"PT": jet["PT"] * 1.0001} for jet in event["Jet"]]}


stream = st.tuples(st.integers(0, 70), st.integers(71, 150), st.integers(1, 3))


@settings(max_examples=4, deadline=None)
@given(st.lists(stream, min_size=2, max_size=3))
def test_an_event_in_several_streams_counts_once(tmp_path_factory, streams):
    folder, streams = tmp_path_factory.mktemp("streams"), [range(*s) for s in streams]
    datasets = {f"s{n}": ([recorded(folder / f"{n}.root", s)], DATA) for n, s in enumerate(streams)}
    selection = select(folder, datasets, chunk_size=80)
    distinct = sorted({n for stream in streams for n in stream})
    listed, once = [EVENTS[n] for s in streams for n in s], [EVENTS[n] for n in distinct]
    assert found_counts(selection) == counts(listed)[:2] + counts(once)[2:]
    identities = [i for d in selection.datasets for e in d.events() for i in e.identity]
    assert len(identities) == len(set(identities)) == counts(once)[-1]
    shown = event_loop.selected(once, Cuts(met=0))
    histogram = selection.histograms["data"]["n_minus_1/met"]
    expected, _ = np.histogram([e["MissingET"][0]["MET"] for e in shown], histogram.axes[0].edges)
    assert histogram.values().tolist() == histogram.variances().tolist() == expected.tolist()


def test_another_dataset_repeats_an_event_by_its_numbers_alone(tmp_path):
    again = write_nanoaod(tmp_path / "b.root", list(map(remeasured, EVENTS)), numbers=NUMBERS)
    datasets = {"a": ([recorded(tmp_path / "a.root", range(150))], DATA), "b": ([again], DATA)}
    assert found_counts(select(tmp_path, datasets))[2:] == counts(EVENTS)[2:]


def test_pseudo_data_may_reuse_numbers_within_its_dataset(tmp_path):
    parts = {"a": EVENTS[:75], "b": EVENTS[75:], "b_again": EVENTS[75:]}
    files = [write_nanoaod(tmp_path / f"{name}.root", part) for name, part in parts.items()]
    assert found_counts(select(tmp_path, {"a": (files, DATA)}))[2:] == counts(EVENTS)[2:]


@pytest.mark.parametrize("write", [write_delphes, write_nanoaod])
@pytest.mark.parametrize("other", [None, XSEC, SIGNAL], ids=["its own", "background", "signal"])
def test_a_merged_file_is_refused_beside_its_part(tmp_path, write, other):
    merged = write_delphes(tmp_path / "merged.root", EVENTS)
    part = write(tmp_path / "part.root", EVENTS[:139:-1])
    datasets = {"a": ([merged], XSEC), "b": ([part], other)}
    with pytest.raises(InputError, match=r"merged.root and .*part.root hold the same events"):
        select(tmp_path, datasets if other else {"a": ([merged, part], XSEC)})


def test_data_without_numbers_is_known_by_its_kinematics(tmp_path):
    files = [write_delphes(tmp_path / f"{n}.root", EVENTS[n:]) for n in (0, 100)]
    with pytest.raises(InputError, match="hold the same events"):
        select(tmp_path, {"data": (files, DATA)})


def test_event_numbers_may_restart_in_every_simulated_file(tmp_path):
    files = [write_nanoaod(tmp_path / f"{n}.root", EVENTS[n::2]) for n in range(2)]
    assert found_counts(select(tmp_path, {"data": (files, XSEC)})) == counts(EVENTS)


def test_copies_of_a_hard_event_are_no_duplicates(tmp_path):
    retagged = [e | {"Jet": [j | {"BTag": 1} for j in e["Jet"]]} for e in EVENTS]
    copies = {"a": EVENTS + retagged, "b": list(map(remeasured, EVENTS))}
    files = []
    for folder, events in copies.items():  # one name gives both the same hard events' numbers
        (tmp_path / folder).mkdir()
        files.append(write_shard(tmp_path / folder / "shard.root", events, len(events)))
    selection = select(tmp_path, {"data": (files, XSEC)}, chunk_size=160)
    assert found_counts(selection) == counts(copies["a"] + copies["b"])


@pytest.mark.parametrize(
    "other", [DATA, SIGNAL | {"kappa_lambda": 5}, SIGNAL | {"hypothesis": "X"}], ids=str
)
def test_events_may_recur_where_they_are_never_added(tmp_path, other):
    first, second = (write_delphes(tmp_path / f"{n}.root", EVENTS) for n in range(2))
    cutflow = select(tmp_path, {"hh": ([first], SIGNAL), "other": ([second], other)}).cutflow
    assert [rows[-1].events for rows in cutflow.values()] == [counts(EVENTS)[-1]] * 2
