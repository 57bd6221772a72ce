"""Files that earlier releases wrote, in tests/stored, must keep their meaning."""

import json
from pathlib import Path

import numpy as np
import pytest

from hh_analysis.models.scoring import score
from hh_analysis.models.storage import load, load_scores
from hh_analysis.workflow.config import load_config
from hh_analysis.workflow.executors import Executor
from hh_analysis.workflow.inputs.fileset import BUNDLE
from hh_analysis.workflow.pipeline import Analysis

STORED = Path(__file__).parents[1] / "stored"
RELEASED = STORED / "0.3.0"


def test_a_model_of_format_1_gives_the_scores_that_it_gave_then(tmp_path):
    def dataset(pattern, **metadata):
        return {"files": [str(BUNDLE.parent / pattern)], "metadata": metadata}

    fileset = {
        "hh": dataset("hh/rest_00[01].root", xsec_fb=1, signal=True),
        "tw": dataset("tw/b_rest_001.root", xsec_fb=100),
    }
    (tmp_path / "fileset.json").write_text(json.dumps(fileset))
    selection = Analysis(
        load_config(selection={"second_lepton_pt": 15, "m_bb": [95, 150]}, preset="extended"),
        fileset=tmp_path / "fileset.json",
        output=tmp_path,
        executor=Executor("iterative"),
    ).select()
    now = score(selection, load(STORED / "model_1.safetensors"), device="cpu")
    then = load_scores(STORED / "scores_1.npz")
    for ours, stored in zip(now.datasets, then.datasets, strict=True):
        for name, events in stored.variations.items():
            assert events.score.std() > 0.01
            np.testing.assert_allclose(ours.variations[name].score, events.score, atol=1e-5)
            np.testing.assert_allclose(ours.variations[name].weight, events.weight)


def test_shards_a_fileset_a_config_and_a_model_give_the_scores_that_they_gave(tmp_path):
    config, model = load_config(RELEASED / "config.toml"), load(RELEASED / "model.safetensors")
    assert model.settings == config.network
    selection = Analysis(
        config, fileset=RELEASED / "fileset.json", output=tmp_path, executor=Executor("iterative")
    ).select()
    assert [row.filtered for row in selection.cutflow["hh"]] == [False, *[True] * 6, False]

    before = {dataset.name: dataset for dataset in load_scores(RELEASED / "scores.npz").datasets}
    for dataset in score(selection, model).datasets:
        expected = before.pop(dataset.name).variations
        assert dataset.variations.keys() == expected.keys()
        for name, events in dataset.variations.items():
            assert len(events.score) > 20
            assert events.identity.tolist() == expected[name].identity.tolist()
            assert events.weight == pytest.approx(expected[name].weight)
            assert events.score == pytest.approx(expected[name].score, abs=1e-5)
    assert not before
