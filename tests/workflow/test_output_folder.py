"""The output folder keeps users' files, and holds the results of one run."""

import json
import shutil
from pathlib import Path

import pytest

from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.outputs.folder import OutputFolder
from hh_analysis.workflow.pipeline import Analysis
from tests.event_files import random_events, write_delphes
from tests.workflow.workspaces import write_workspace

OLD_RESULTS = Path(__file__).parents[1] / "stored/results_0.3.0.zip"
OF_SELECT = {"cutflow.json", "selection.json", "histograms.root"}


def contents(folder):
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in files.items()
        if name.parts[0] not in ("cache", ".hh-analysis")
    }


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def run(output, quick_config, fileset):
    def run(stage, fileset=fileset, **changes):
        config, executor = quick_config(**changes), Executor("iterative")
        Analysis(config, fileset=fileset, output=output, executor=executor).run(stage)

    return run


@pytest.fixture
def publish(tmp_path, output):
    """Publishes files with these names, as a run would."""

    def publish(*names):
        folder = OutputFolder(output)
        with folder.locked([]):
            folder.publish(dict.fromkeys(names, write(tmp_path / "made", "ours")))

    return publish


@pytest.mark.parametrize("name", ["workspace.json", "cutflow.json", "report.html"])
def test_a_users_file_stops_a_run_before_it_starts(run, output, name):
    write(output / name)
    with pytest.raises(WorkflowError, match=f"did not write(.|\n)*{name}"):
        run("report")
    assert contents(output) == {name: b"mine"}
    assert not (output / "cache").exists()


@pytest.mark.parametrize("mine", ["figures/roc.png", "figures", "figures/roc.png/inside"])
def test_nothing_is_published_if_one_file_is_in_the_way(publish, output, mine):
    publish("limit.json")
    write(output / mine)
    with pytest.raises(WorkflowError, match="figures"):
        publish("a.json", "figures/roc.png")
    assert contents(output) == {"limit.json": b"ours", mine: b"mine"}


@pytest.mark.parametrize("later", ["limit.json", "other.json"])
def test_an_edited_output_is_neither_replaced_nor_removed(publish, output, later):
    publish("limit.json")
    write(output / "limit.json")
    with pytest.raises(WorkflowError, match=r"limit\.json"):
        publish(later)
    assert contents(output) == {"limit.json": b"mine"}


def test_a_link_is_the_users_even_if_it_leads_nowhere(publish, output, tmp_path):
    output.mkdir()
    (output / "limit.json").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(WorkflowError, match=r"limit\.json"):
        publish("limit.json")
    assert (output / "limit.json").is_symlink()


def test_other_files_stay(run, output):
    mine = {name: write(output / name) for name in ("workspace.json", "cache/unfinished/a")}
    run("select")
    run("select", luminosity_fb=10)
    assert contents(output).keys() == {*OF_SELECT, "workspace.json"}
    assert {path.read_text() for path in mine.values()} == {"mine"}


def test_a_folder_without_a_manifest_is_left_alone(run, output, tmp_path):
    shutil.unpack_archive(OLD_RESULTS, tmp_path / "old")
    (tmp_path / "old/analysis").rename(output)
    before = contents(output)
    with pytest.raises(WorkflowError, match=r"workspace\.json"):
        run("limit")
    assert contents(output) == before


@pytest.mark.slow
def test_a_workspaces_limit_never_stands_beside_an_analysis(main, run, output, tmp_path):
    run("limit")
    analysis = contents(output)
    write_workspace(tmp_path / "w.json")
    status, printed = main("limit", "--workspace", "w.json")
    assert (status, contents(output).keys()) == (0, {"limit.json"})
    assert "This replaces an analysis' results" in printed
    run("select")
    assert contents(output).keys() == OF_SELECT
    run("limit")
    assert contents(output) == analysis
    # The file that a command reads is never removed.
    assert main("limit", "--workspace", output / "workspace.json")[0] == 0
    assert contents(output).keys() == {"limit.json", "workspace.json"}
    run("limit")
    assert contents(output) == analysis


@pytest.mark.slow
def test_a_workspaces_limit_keeps_the_page_of_the_same_fit(main, output, tmp_path):
    write_workspace(tmp_path / "w.json")
    assert main("scan", "--workspace", "w.json")[0] == 0
    before = contents(output)
    assert main("limit", "--workspace", "w.json")[0] == 0
    assert contents(output) == before
    assert main("limit", "--workspace", "w.json", "--cl", 0.9)[0] == 0
    assert contents(output).keys() == {"limit.json"}


@pytest.mark.slow
def test_unblinded_results_do_not_outlive_a_blind_run(run, output, tmp_path, fileset):
    data = write_delphes(tmp_path / "data.root", random_events(400, seed=9, met=50))
    document = {"data": {"files": [str(data)], "metadata": {"data": True}}}
    both = [fileset, write(tmp_path / "data.json", json.dumps(document))]
    run("limit", both, luminosity_fb=200, unblind=True)
    assert json.loads(contents(output)["limit.json"])["observed"]
    shutil.rmtree(output / "cache")
    run("select", both, luminosity_fb=200)
    assert contents(output).keys() == OF_SELECT


def test_a_manifest_cannot_name_a_file_outside_the_folder(publish, output, tmp_path):
    publish("limit.json")
    manifest, outside = output / ".hh-analysis/manifest.json", write(tmp_path / "outside", "ours")
    manifest.write_text(manifest.read_text().replace("limit.json", "../outside"))
    publish("other.json")
    assert outside.exists()
