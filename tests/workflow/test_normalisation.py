"""Joined, empty and partly read files, and stated sums of weights."""

import awkward as ak
import pytest
import uproot

from hh_analysis.processors.errors import InputError
from hh_analysis.workflow.errors import WorkflowError
from tests.event_files import (
    collections,
    nanoaod_columns,
    random_events,
    write_delphes,
    write_joined,
    write_nanoaod,
    write_shard,
)
from tests.workflow.selections import analysis, selected_xsec

EVENTS = random_events(200, seed=21)
FIRST, SECOND = EVENTS[:120], EVENTS[120:]
NUMBERS = ("run", "luminosityBlock", "event")


def weighing(weights):
    return [e | {"Event": [{"Weight": w}]} for e, w in zip(EVENTS, weights, strict=False)]


def own_sum(events):
    return sum(event["Event"][0]["Weight"] for event in events)


def final_xsec(folder, files, chunk_size=1000, **metadata):
    datasets = {"tt": (files, {"xsec_fb": 7.0} | metadata)}
    changes = {"nanoaod": {"cleaning_dr": 0}, "input": {"chunk_size": chunk_size}}
    return analysis(folder, datasets, **changes).select().cutflow["tt"][-1].xsec_fb


def near(events, sum_weights=None):
    return pytest.approx(selected_xsec(events, 7.0, sum_weights))


@pytest.fixture
def shards(tmp_path):
    parts = {"a": (FIRST, 500), "none": ([], 900), "b": (SECOND, 200)}
    return [write_shard(tmp_path / f"{name}.root", *part) for name, part in parts.items()]


def without_record(shard):
    with uproot.update(shard) as file:
        del file["record"]
    return shard


def test_joined_shards_give_the_yield_of_their_parts(tmp_path, shards):
    assert final_xsec(tmp_path, shards) == near(EVENTS, 1600)
    assert final_xsec(tmp_path, [write_joined(tmp_path / "all.root", shards)]) == near(EVENTS, 1600)
    some = write_joined(tmp_path / "some.root", shards[:2])
    assert final_xsec(tmp_path, [some, shards[2]]) == near(EVENTS, 1600)


@pytest.mark.parametrize("part", [0, 1], ids=["with events", "without"])
def test_a_joined_shard_is_refused_beside_its_part(tmp_path, shards, part):
    files = [write_joined(tmp_path / "all.root", shards), shards[part]]
    with pytest.raises(WorkflowError, match=rf"all.root and .*{shards[part].name} hold the same"):
        final_xsec(tmp_path, files)


def test_a_shard_without_its_record_is_refused(tmp_path, shards):
    lost = without_record(shards[0])
    for file in (lost, write_joined(tmp_path / "all.root", [lost, shards[2]])):
        with pytest.raises(WorkflowError, match=f"{file.name}: .* lost their record"):
            final_xsec(tmp_path, [file])


def test_shards_that_must_stay_apart_are_not_taken_joined(tmp_path, shards):
    other = write_shard(tmp_path / "other.root", SECOND, 200, slice="boosted")
    for second, cause in ((other, "differ in slice"), (shards[0], "the same shard twice")):
        with pytest.raises(WorkflowError, match=cause):
            final_xsec(tmp_path, [write_joined(tmp_path / "all.root", [shards[0], second])])


def test_an_empty_file_needs_no_objects_and_its_weights_count(tmp_path):
    objects = nanoaod_columns([]).keys() - set(NUMBERS)
    files = [
        write_nanoaod(tmp_path / "skim.root", EVENTS, sum_weights=600.0),
        write_nanoaod(tmp_path / "empty.root", [], sum_weights=400.0, without=objects),
        write_delphes(tmp_path / "bare.root", [], without="Jet"),
    ]
    assert final_xsec(tmp_path, files) == near(EVENTS, 1000)


@pytest.mark.parametrize(
    ("weights", "least", "too_low"),
    [
        ([1.0] * 100, 99.95, 99),  # rounded
        ([1.0] * 90 + [-1.0] * 10, 71, 69),  # the skim may have dropped more negative weights
        ([1.0] * 60 + [-1.0] * 40, 11, 9),
    ],
    ids=["positive", "some negative", "many negative"],
)
def test_a_sum_of_weights_below_the_events_own_is_refused(tmp_path, weights, least, too_low):
    events = weighing(weights)
    files = [write_delphes(tmp_path / f"{n}.root", events[n::2]) for n in range(2)]
    assert final_xsec(tmp_path, files, sum_weights=least) == near(events, least)
    with pytest.raises(InputError, match=f"Dataset tt states a sum of weights of {too_low}"):
        final_xsec(tmp_path, files, sum_weights=too_low)
    with pytest.raises(InputError, match=f"nano.root states a sum of weights of {too_low}"):
        final_xsec(tmp_path, [write_nanoaod(tmp_path / "nano.root", events, sum_weights=too_low)])


def test_a_small_file_may_weigh_less_than_nothing(tmp_path):
    events = weighing([-1.0, -1.0, 1.0, -1.0] + [1.0] * 50)
    files = [
        write_nanoaod(tmp_path / "few.root", events[:4], sum_weights=-2.0),
        write_nanoaod(tmp_path / "more.root", events[4:], sum_weights=50.0),
    ]
    assert final_xsec(tmp_path, files) == near(events)


def test_a_sum_of_weights_is_held_against_the_trials_of_shards(tmp_path, shards):
    with pytest.raises(InputError, match="stand for 1600"):
        final_xsec(tmp_path, shards, sum_weights=500)
    # Sampled weights can add up to more than the trials.
    heavy = write_shard(tmp_path / "heavy.root", EVENTS, 150)
    assert final_xsec(tmp_path, [heavy], sum_weights=150) == near(EVENTS, 150)


def stepped(file, steps):
    return {file: {"steps": steps}}


@pytest.mark.parametrize(
    ("steps", "read"),
    [
        ([[0, 50], [50, 200]], EVENTS),
        ([[150, 190], [10, 90]], EVENTS[10:90] + EVENTS[150:190]),
        ([20, 60, 130], EVENTS[20:130]),
    ],
    ids=["all", "some", "edges"],
)
def test_steps_are_read_and_normalised_to(tmp_path, steps, read):
    unskimmed = write_nanoaod(tmp_path / "nano.root", EVENTS, sum_weights=own_sum(EVENTS))
    for file in (write_delphes(tmp_path / "delphes.root", EVENTS), unskimmed):
        assert final_xsec(tmp_path, stepped(file, steps), chunk_size=70) == near(read)


def test_steps_are_refused_where_the_normalisation_is_not_known(tmp_path, shards):
    skim = write_nanoaod(tmp_path / "skim.root", EVENTS, sum_weights=900.0)
    plain = write_delphes(tmp_path / "plain.root", EVENTS)
    assert final_xsec(tmp_path, stepped(skim, [[0, 200]])) == near(EVENTS, 900)
    for file, steps, metadata, cause in (
        (skim, [[0, 100]], {}, "only for the whole file"),
        (shards[0], [[0, 100]], {}, "only for the whole file"),
        (plain, [[0, 100]], {"sum_weights": 900}, "only for the whole dataset"),
        (plain, [[0, 100]], {"xsec_fb": None, "data": True}, "the luminosity"),
        (plain, [[0, 201]], {}, "it has 200 entries"),
        (plain, [[0, 0]], {}, "leave out all its events"),
        (plain, [[0, 100], [90, 200]], {}, "not overlap"),
        (plain, [[0, "end"]], {}, r"list of \[start, stop\]"),
    ):
        with pytest.raises(WorkflowError, match=cause):
            final_xsec(tmp_path, stepped(file, steps), **metadata)


def test_a_tree_in_a_folder_has_its_record_beside_it(tmp_path):
    file = write_nanoaod(tmp_path / "a.root", EVENTS, sum_weights=900.0, folder="skim/")
    assert final_xsec(tmp_path, [f"{file}:skim/Events"]) == near(EVENTS, 900)


def test_simulation_needs_no_event_numbers_but_data_does(tmp_path):
    file = write_nanoaod(tmp_path / "a.root", EVENTS, without=NUMBERS)
    assert final_xsec(tmp_path, [file]) == near(EVENTS)
    with pytest.raises(WorkflowError, match="lacks the branches run, luminosityBlock, event"):
        final_xsec(tmp_path, [file], xsec_fb=None, data=True)


@pytest.mark.parametrize("layout", ["collections", "flat", "Delphes"])
def test_an_rntuple_gives_what_a_tree_gives(tmp_path, layout):
    columns = collections(EVENTS) if layout == "Delphes" else nanoaod_columns(EVENTS)
    if layout == "flat":
        for name in ("Jet", "Electron", "Muon", "Photon"):
            objects = columns.pop(name)
            columns |= {f"{name}_{leaf}": objects[leaf] for leaf in objects.fields}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mkrntuple("Delphes" if layout == "Delphes" else "Events", columns)
        file.mkrntuple("Runs", {"genEventSumw": ak.Array([500.0, 400.0])})
    assert final_xsec(tmp_path, [tmp_path / "a.root"], chunk_size=70) == near(EVENTS, 900)
