import pytest
from click.testing import CliRunner

from hh_analysis.models.storage import load
from hh_analysis.workflow.inputs import bundled_weights
from hh_analysis.workflow.inputs import fileset as filesets
from hh_analysis.workflow.production import remake_weights


@pytest.mark.slow
def test_only_the_named_presets_are_remade(tmp_path, fileset, quick_config, monkeypatch):
    config = quick_config()
    monkeypatch.setattr(filesets, "bundle", lambda preset: fileset)
    monkeypatch.setattr(bundled_weights, "BUNDLE", fileset)
    monkeypatch.setitem(remake_weights.PRESETS, "paper", config)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    for module in (bundled_weights, remake_weights):
        monkeypatch.setattr(module, "FOLDER", tmp_path)
    for preset in ("paper", "extended"):
        (tmp_path / f"{preset}-old.safetensors").touch()

    assert CliRunner().invoke(remake_weights.main, ["paper"]).exit_code == 0
    kept, made = sorted(tmp_path.iterdir())
    assert kept.name == "extended-old.safetensors"
    assert made == bundled_weights.bundled_weights(filesets.load_fileset(fileset), config)
    assert load(made).settings == config.network
