"""A model finds the folds of its training events again."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.random_events import random_events
from hh_analysis.models.folds import fold_of, marks_of, recognised_folds
from hh_analysis.models.settings import NetworkSettings
from hh_analysis.processors.result import NODE_COLUMNS, Graphs

ETA, PHI, MET = map(NODE_COLUMNS.index, ("eta", "phi", "met"))


def graphs_of(events):
    """Each event is a list of directions, in falling pT. Its MET comes second."""
    rows = [[*own[:1], None, *own[1:]] for own in events]
    nodes = np.zeros((sum(map(len, rows)), len(NODE_COLUMNS)), np.float32)
    for node, direction in zip(nodes, (each for own in rows for each in own), strict=True):
        node[[ETA, PHI, MET]] = (0, len(nodes), 1) if direction is None else (*direction, 0)
    offsets = np.cumsum([0, *map(len, rows)])
    return replace(Graphs.without_nodes(len(rows)), offsets=offsets, nodes=nodes)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(seed=st.integers(0, 1000), folds=st.integers(2, 11))
def test_reordered_and_slimmed_events_keep_their_folds_and_new_ones_get_theirs(seed, folds):
    rng, network = np.random.default_rng(seed), NetworkSettings(folds=folds)
    events = [list(rng.normal(size=(rng.integers(1, 9), 2))) for _ in range(80)]
    before, after = rng.integers(2**64, size=(2, 80), dtype=np.uint64)
    marks = marks_of(graphs_of(events[:50]), before[:50], network)
    changed = [list(rng.permutation(own[: rng.integers(2, 6)])) for own in events]
    found = recognised_folds(graphs_of(changed), after, marks, network)
    assert found.tolist() == [int(each) % folds for each in (*before[:50], *after[50:])]


@pytest.mark.parametrize("objects", [0, 1, 3])
def test_events_with_the_same_directions_keep_the_folds_of_their_identities(objects):
    graphs = graphs_of([[(0.1 * n, 0.2) for n in range(objects)]] * 3)
    identity, network = np.array([7, 3, 9], np.uint64), NetworkSettings()
    marks = marks_of(graphs, identity, network)
    assert recognised_folds(graphs, identity, marks, network).tolist() == [2, 3, 4]


def test_events_that_a_worker_has_scored_have_the_folds_of_their_identities(model):
    events = replace(random_events(20, seed=1), graphs=Graphs.without_nodes(20))
    assert len(model.event_marks)
    assert model.folds_of(events).tolist() == fold_of(events.identity, model.settings).tolist()
