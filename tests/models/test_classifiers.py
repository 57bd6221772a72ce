"""The trees and a user's classifier get the network's folds and storage."""

from dataclasses import replace

import numpy as np
import pytest

from hh_analysis import BoostedTrees, Classifier
from hh_analysis.common.errors import DefinitionError
from hh_analysis.models import storage
from hh_analysis.models.errors import ModelError
from hh_analysis.models.scoring import score
from hh_analysis.models.settings import NetworkSettings
from hh_analysis.models.training import train
from hh_analysis.models.training_set import collect
from hh_analysis.processors.states.bbll.defaults import FEATURE_COLUMNS

SETTINGS = NetworkSettings()


class Memory(Classifier):
    """Gives 1 to the events that it has seen."""

    features = ("m_bb",)

    def fit(self, events):
        return {"seen": events.features[:, 0]}

    def score(self, fitted, events):
        return np.isin(events.features[:, 0], fitted["seen"])


def test_no_event_is_scored_by_a_fit_that_saw_it(tmp_path, selection):
    model = train(selection, SETTINGS, Memory())
    assert model.record.signal_trained.values[-1] == pytest.approx(1)
    storage.save(model, tmp_path / "model")
    for dataset in score(selection, storage.load(tmp_path / "model", Memory())).datasets:
        assert dataset.variations["nominal"].score.tolist() == [0] * 300
    with pytest.raises(ModelError, match=r"'Memory', and holds none of its code.*--analysis"):
        storage.load(tmp_path / "model")
    with pytest.raises(ModelError, match="of 'Memory', not of 'trees'"):
        storage.load(tmp_path / "model", BoostedTrees())


def test_stored_trees_give_scikit_learns_probabilities(selection):
    events = collect(selection, SETTINGS, FEATURE_COLUMNS[:5]).without_fold(0, 0, "cpu")
    trees = BoostedTrees(max_iter=20, min_samples_leaf=5, learning_rate=0.3)
    expected = trees.estimator(events).predict_proba(events.features)[:, 1]
    assert expected.std() > 0.05
    assert trees.score(trees.fit(events), events.graphs) == pytest.approx(expected)


def test_a_model_finds_its_features_by_name(select, selection, signal, model):
    names = ("new", *FEATURE_COLUMNS[::-1])
    features = np.column_stack([np.ones(300, np.float32), signal.graphs.features[:, ::-1]])
    graphs = replace(signal.graphs, features=features, feature_names=names)
    changed = select(hh=("signal", [replace(signal, graphs=graphs)]))
    before, after = (score(s, model, device="cpu").datasets[0] for s in (selection, changed))
    assert after.variations["nominal"].score.tolist() == before.variations["nominal"].score.tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fit": lambda self, events: 1 / 0}, "ZeroDivisionError"),
        ({"fit": lambda self, events: self}, "as a dict of arrays"),
        ({"fit": lambda self, events: {"me": self}}, "'me' is not"),
        ({"score": lambda self, fitted, events: events.features}, "one number for each event"),
        ({"score": lambda self, fitted, events: events.features[:, 0]}, "from 0 to 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_classifier_is_named_with_its_line(selection, change, cause):
    with pytest.raises(DefinitionError, match=f"test_classifiers.py, line .*: Faulty: .*{cause}"):
        train(selection, SETTINGS, type("Faulty", (Memory,), change)())
