from dataclasses import asdict, replace

import numpy as np
import pytest
import safetensors.numpy

from hh_analysis.models import storage
from hh_analysis.models.errors import ModelError
from hh_analysis.models.scoring import score


def test_a_loaded_model_gives_the_same_scores(tmp_path, selection, model):
    storage.save(model, tmp_path / "model.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    loaded = storage.load(tmp_path / "model.safetensors")
    assert replace(loaded, fits=(), event_marks=()) == replace(model, fits=(), event_marks=())
    assert loaded.event_marks.tolist() == model.event_marks.tolist()
    before, after = (asdict(score(selection, m, device="cpu")) for m in (model, loaded))
    np.testing.assert_equal(after, before)


def test_scores_survive_a_round_trip(tmp_path, select, signal, model):
    varied = replace(signal, varied_weights={"a_up": signal.weight}, kappa_terms=np.ones((300, 3)))
    scores = score(select(hh=("signal", [varied], 5.0), tt=("background", [])), model, device="cpu")
    storage.save_scores(scores, tmp_path / "scores")
    np.testing.assert_equal(asdict(storage.load_scores(tmp_path / "scores")), asdict(scores))


@pytest.mark.parametrize("load", [storage.load, storage.load_scores])
@pytest.mark.parametrize(
    "content", [None, b"", b"not a model", safetensors.numpy.save({"x": np.zeros(1)})]
)
def test_missing_and_foreign_files_are_refused(tmp_path, load, content):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ModelError, match=r"cannot read .*bad"):
        load(tmp_path / "bad")


def test_weights_that_do_not_fit_their_settings_are_refused(tmp_path, model):
    storage.save(replace(model, settings=replace(model.settings, width=9)), tmp_path / "model")
    with pytest.raises(ModelError, match="size mismatch"):
        storage.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("version", "remedy"), [(storage.FORMAT_VERSION + 1, "upgrade"), (1, "make it again")]
)
def test_an_unknown_format_is_refused(tmp_path, model, monkeypatch, version, remedy):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", version)
        storage.save(model, tmp_path / "model")
    with pytest.raises(ModelError, match=remedy):
        storage.load(tmp_path / "model")


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "scores.npz", objects=np.array([{}]))
    with pytest.raises(ModelError, match="allow_pickle"):
        storage.load_scores(tmp_path / "scores.npz")
