"""Files that earlier releases wrote, in tests/stored, must keep their meaning."""

import json
import shutil
from pathlib import Path

import pytest

from hh_analysis.models.scoring import score
from hh_analysis.models.storage import load, load_scores
from hh_analysis.processors.states.bbll.defaults import LOOSER
from hh_analysis.report.saved import read_results
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.config import load_config
from hh_analysis.workflow.pipeline import Analysis
from tests.stored.example_sums import sums_of

STORED = Path(__file__).parents[1] / "stored"
RELEASED = STORED / "0.3.0"


@pytest.mark.parametrize(
    ("release", "samples"),
    [("0.3.0", "0.3.0"), *((f"0.{minor}.0", "0.8.0") for minor in range(8, 15))],
)
def test_shards_a_fileset_a_config_and_a_model_give_the_scores_that_they_gave(
    tmp_path, release, samples
):
    folder, fileset = STORED / release, STORED / samples / "fileset.json"
    config, model = load_config(RELEASED / "config.toml"), load(folder / "model.safetensors")
    assert model.settings == config.network
    analysis = Analysis(config, fileset=fileset, output=tmp_path, executor=Executor("iterative"))
    selection, is_skimmed = analysis.select(), samples == "0.3.0"
    assert [row.filtered for row in selection.cutflow["hh"]] == [False, *[is_skimmed] * 6, False]

    before = {dataset.name: dataset for dataset in load_scores(folder / "scores.npz").datasets}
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


@pytest.mark.slow
def test_hl_lhc_runs_on_old_shards_and_weights_and_notes_what_they_lack(tmp_path):
    config = load_config(
        RELEASED / "config.toml", preset="hl-lhc", selection=vars(LOOSER), signal_efficiency=0.64
    )
    files = {"model": RELEASED / "model.safetensors", "fileset": RELEASED / "fileset.json"}
    notes = " ".join(Analysis(config, **files, output=tmp_path).limit().notes)
    assert "uses no tracks" in notes
    assert "The fit lacks shower_isr" in notes


def unpacked(release, folder):
    shutil.unpack_archive(STORED / f"results_{release}.zip", folder)
    return next(folder.rglob("results.json")).parent


@pytest.mark.slow
@pytest.mark.parametrize("release", [f"0.{minor}.0" for minor in (3, 4, 5, *range(7, 15))])
def test_the_report_of_any_release_is_drawn_again(main, tmp_path, release):
    old = unpacked(release, tmp_path / "old")
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    # A report of 0.3.0 is not known as ours, so the new one cannot take its place.
    target = tmp_path / "new" if release == "0.3.0" else old
    status, printed = main("report", "--from", old, *["--output", target] * (target != old))
    assert status == 0, printed
    assert {path: path.read_bytes() for path in before} == before
    limit = json.loads(before[old / "limit.json"])["expected"][2]
    assert repr(limit) in (target / "tables/limit.csv").read_text()
    assert (target / "report.html").read_text().count("<img") > 15
    assert (target / "figures/cls.png").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("scans.json", None, "lacks scans.json"),
        ("inference.json", "{", "inference.json: it is damaged"),
        ("histograms.root", "root", "histograms.root: it is damaged"),
        ("results.json", "[]", "results.json: it is damaged"),
        ("results.json", '{"format": 99}', "a later release"),
    ],
)
def test_results_that_cannot_be_drawn_are_named(main, tmp_path, name, content, cause):
    path = unpacked("0.4.0", tmp_path / "old") / name
    path.unlink() if content is None else path.write_text(content)
    status, printed = main("report", "--from", path.parent)
    assert status == 1
    assert cause in printed


@pytest.mark.parametrize("example", ["boosted", "control_region", "jet_resolution"])
def test_the_examples_give_the_yields_and_scores_of_0_7_0(tmp_path, example):
    expected = json.loads((STORED / "0.7.0/examples.json").read_text())[example]
    assert sums_of(example, tmp_path) == pytest.approx(expected, rel=1e-5)
