"""Files that earlier releases wrote, in tests/stored, must keep their meaning."""

import shutil
from pathlib import Path

import pytest

from hh_analysis.models.scoring import score
from hh_analysis.models.storage import load, load_scores
from hh_analysis.processors.settings import LOOSER
from hh_analysis.report.saved import read_results
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.config import load_config
from hh_analysis.workflow.pipeline import Analysis

STORED = Path(__file__).parents[1] / "stored"
RELEASED = STORED / "0.3.0"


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
        assert dataset.variations.keys() == {*expected, "jmr_up"}
        for name in expected:
            events = dataset.variations[name]
            assert len(events.score) > 20
            assert events.identity.tolist() == expected[name].identity.tolist()
            assert events.weight == pytest.approx(expected[name].weight)
            assert events.score == pytest.approx(expected[name].score, abs=1e-5)
    assert not before


def test_results_and_the_model_of_0_5_0_still_open(tmp_path):
    shutil.unpack_archive(STORED / "results_0.5.0.zip", tmp_path / "old")
    assert read_results(tmp_path / "old").inference.limit.expected[2] == pytest.approx(109.7351)

    # Its config changes a few keys of a preset whose other network settings have changed since.
    config = load_config(RELEASED / "config.toml", preset="hl-lhc", selection=vars(LOOSER))
    assert config.network.early_stopping is False
    analysis = Analysis(
        config,
        model=tmp_path / "old/model.safetensors",
        fileset=RELEASED / "fileset.json",
        output=tmp_path / "new",
    )
    assert (analysis.config.network.width, analysis.config.network.early_stopping) == (4, True)
