"""Files that release 0.1.0 wrote, in tests/stored, must keep their meaning."""

import json
from pathlib import Path

import numpy as np

from models.scoring import score
from models.storage import load, load_scores
from workflow.config import load_config
from workflow.executors import Executor
from workflow.fileset import BUNDLE
from workflow.pipeline import Analysis

STORED = Path(__file__).parents[1] / "stored"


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
