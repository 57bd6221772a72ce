"""The importances find what a classifier is known to use."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from benchmarks.random_events import graphs_of, random_graphs
from hh_analysis import Classifier
from hh_analysis.models import explaining
from hh_analysis.models.explaining import explain, explained_event, without_nodes
from hh_analysis.models.mpnn.classifier import networks_of
from hh_analysis.models.mpnn.dense_batch import DenseBatch, DeviceInputs
from hh_analysis.models.mpnn.inputs import prepare


def log_odds(score):
    return np.log(score / (1 - score))


def test_only_the_variable_that_is_read_matters(selection, model):
    class OfMet(Classifier):
        fit = None

        def score(self, fitted, events):
            return 1 - np.exp(-events.features[:, events.feature_names.index("met")] / 50)

    found = explain(selection, replace(model, classifier=OfMet()))
    first, *others = found.inputs
    # Its scores are uniform, and two such numbers differ by a third on average.
    assert first.name == "met" and first.change == pytest.approx(1 / 3, abs=3 * first.error)
    assert first.error == pytest.approx(np.sqrt(1 / 18 / 400), rel=0.2)
    assert {each.change for each in others} == {0} and not (found.nodes or found.example)


def test_a_users_classifier_may_fail_on_shuffled_events(selection, model, signal, background):
    known = {row.tobytes() for each in (signal, background) for row in each.graphs.features}

    class Strict(Classifier):
        fit = None

        def score(self, fitted, events):
            return np.array([0.5 if row.tobytes() in known else np.nan for row in events.features])

    assert explain(selection, replace(model, classifier=Strict())) is None


def test_it_depends_on_neither_chunks_nor_data(select, selection, model, signal, background):
    halves = [signal.part(120, 300), signal.part(0, 120)]
    other = select(tt=("background", [background]), hh=("signal", halves), run=("data", [signal]))
    found = explain(selection, model)
    assert explain(other, model) == found
    assert {each.name for each in found.nodes} == {
        "b-tagged jets", "other jets", "leptons", "photons", "MET",
    }  # fmt: skip
    assert explain(select(hh=("signal", [signal]), run=("data", [background])), model) is None


def test_events_are_drawn_by_their_weights(select, signal, monkeypatch):
    monkeypatch.setattr(explaining, "EVENTS", 20)
    weighted = replace(signal, weight=np.where(np.arange(300) < 100, -1000.0, 1.0))
    drawn = explaining._drawn(select(hh=("signal", [weighted])).datasets)
    assert [each.weight[0] for each in drawn] == [-1000] * 20


def test_removing_nodes_gives_the_graphs_of_the_other_objects():
    graphs = random_graphs(30, seed=4)
    removed = np.random.default_rng(0).random(len(graphs.nodes)) < 0.4
    removed[graphs.offsets[:-1]] = False
    sizes = np.array([np.sum(~own) for own in np.split(removed, graphs.offsets[1:-1])])
    found, built = (
        without_nodes(graphs, removed),
        graphs_of(sizes, graphs.nodes[~removed], graphs.features),
    )
    assert found.offsets.tolist() == built.offsets.tolist()
    assert found.delta_r == pytest.approx(built.delta_r, abs=1e-5)
    assert without_nodes(graphs, removed | True).sizes.tolist() == graphs.sizes.tolist()


def test_the_weights_of_an_event_against_a_plain_loop(model, signal):
    graph, scorer, fold = signal.graphs.part(3, 4), model.classifier.scorer(model, "cpu"), 2
    found, size = explained_event(model, scorer, graph, fold), len(graph.nodes)
    assert found.score == pytest.approx(scorer(graph, np.array([fold]))[0])
    for node in range(size):
        rest = graphs_of(np.array([size - 1]), np.delete(graph.nodes, node, 0), graph.features)
        fall = log_odds(found.score) - log_odds(scorer(rest, np.array([fold]))[0])
        assert found.node_weights[node] == pytest.approx(fall, abs=1e-5)

    class Looping(DenseBatch):
        def sum_messages(self, layer, states, pairs, gates):
            sums = torch.zeros_like(states)
            for i, j in np.ndindex(size, size):
                if {i, j} != self.cut:
                    message = layer(torch.cat([states[0, j], pairs[0, i, j]])).relu()
                    sums[0, i] += gates[0, i, j] * message
            return sums

    inputs = DeviceInputs(prepare(graph, model.settings), torch.device("cpu"))
    batch, ensemble = Looping(inputs, torch.tensor([0]), size), networks_of(model)[fold]
    for one, other in combinations(range(4), 2):
        batch.cut = {one, other}
        score = np.mean([network(batch).exp()[0, 0].item() for network in ensemble])
        fall = log_odds(found.score) - log_odds(score)
        assert found.edge_weights[other][one] == pytest.approx(fall, abs=2e-6)
    assert np.abs(found.edge_weights).max() > 1e-4
