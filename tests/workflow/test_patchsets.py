"""`scan --patchset` and `limit --point`."""

import json
import math
import signal
import subprocess
import sys
import time

import jsonpatch
import pytest

from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.execution.point_job import PointJob
from hh_analysis.workflow.stages.patchsets import scan_patchset
from tests.stats.workspaces import stock_cls, workspace, write
from tests.workflow.command import SCRIPT
from tests.workflow.workspaces import BACKGROUND, SPREAD, adding, write_patchset

SCAN = ("scan", "--workspace", "w.json", "--patchset", "p.json")
HERE = ("--executor", "iterative")


def points_in(folder):
    return json.loads((folder / "results/points.json").read_text())["points"]


@pytest.fixture
def fitted(monkeypatch):
    """The names of the points that are fitted in this process."""
    names, run = [], PointJob.run
    monkeypatch.setattr(PointJob, "run", lambda job: names.append(job.name) or run(job))
    return names


def test_every_point_agrees_with_stock_pyhf_and_with_limit(main, tmp_path):
    patches = {100: adding(30, 0.1), 200: adding(10, 0.1)}
    write_patchset(tmp_path, patches)
    status, printed = main(*SCAN, *HERE, "--cl", 0.9)
    assert status == 0
    assert "of 2 points: 1 observed, 1 expected" in printed
    assert (tmp_path / "results/figures/points.pdf").exists()
    points = points_in(tmp_path)
    for point, patch in zip(points, patches.values(), strict=True):
        spec = jsonpatch.apply_patch(BACKGROUND, patch)
        observed, expected = stock_cls(spec, 1)
        assert point["cls"]["observed"] == pytest.approx(observed, rel=2e-3)
        assert point["cls"]["expected"] == pytest.approx(expected, rel=2e-3)
        assert stock_cls(spec, point["limit"]["observed"])[0] == pytest.approx(0.1, rel=2e-3)
    for option in ("--patch", "--patchset"):
        command = ("limit", "--workspace", "w.json", option, "p.json", "--point", "m200")
        assert main(*command, "--cl", 0.9)[0] == 0
        limit = json.loads((tmp_path / "results/limit.json").read_text())
        assert limit["observed"] == pytest.approx(points[1]["limit"]["observed"], rel=1e-4)


def test_failed_and_sparse_points_are_named_and_the_others_kept(main, tmp_path):
    broken = [{"op": "remove", "path": "/nothing"}]
    write_patchset(tmp_path, {1: adding(30, 0), 2: adding(0, 0), 3: broken, 4: adding(0, 5)})
    status, printed = main(*SCAN, *HERE)
    assert status == 1
    assert "2 of 4 points failed" in printed
    assert "m2: 'mu' changes no bin" in printed
    assert "m3: cannot apply the patch" in printed
    assert "check with toys: m4." in printed
    points = points_in(tmp_path)
    assert [point["limit"] is None for point in points] == [False, True, True, False]
    assert [point["error"] is None for point in points] == [True, False, False, True]
    assert [point["few_events"] for point in points] == [False, False, False, True]


def test_only_new_changed_or_damaged_points_are_fitted_again(tmp_path, fitted):
    def scan(patches, background=BACKGROUND, **options):
        fitted.clear()
        files, executor = write_patchset(tmp_path, patches, background), Executor("iterative")
        return scan_patchset(*files, cache=tmp_path / "cache", executor=executor, **options)

    one = {1: adding(30, 0)}
    first = scan(one)
    assert (scan(one), fitted) == (first, [])
    (stored,) = (tmp_path / "cache").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9] + bytes(9))
    assert (scan(one), fitted) == (first, ["m1"])
    scan(one | {2: adding(20, 0)})
    assert fitted == ["m2"]
    more_data = BACKGROUND | {"observations": [{"name": "sr", "data": [70, 1]}]}
    for changed in scan({1: adding(20, 0)}), scan(one, cl=0.99), scan(one, more_data):
        assert changed.points[0].limit.observed > 1.1 * first.points[0].limit.observed


def test_patches_and_further_workspaces_apply_to_every_point(main, tmp_path):
    write_patchset(tmp_path, {1: adding(30, 0)})
    control = {"cr": [{"name": "b", "data": [900.0], "modifiers": [SPREAD]}]}
    write(tmp_path / "cr.json", workspace(control, {"cr": [900]}))
    write(tmp_path / "d.json", [{"op": "replace", "path": "/observations/0/data/0", "value": 40}])
    assert main(*SCAN, *HERE, "--workspace", "cr.json", "--patch", "d.json")[0] == 0
    samples = [adding(30, 0)[0]["value"], *BACKGROUND["channels"][0]["samples"]]
    whole = workspace({"sr": samples} | control, {"sr": [40, 1], "cr": [900]})
    limit = points_in(tmp_path)[0]["limit"]["observed"]
    assert stock_cls(whole, limit)[0] == pytest.approx(0.05, rel=5e-3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("scan --patchset p.json", "--patchset needs --workspace"),
        ("limit --point m1", "--point needs --workspace"),
        ("scan --workspace w.json --patchset p.json --toys 50", "needs at least 100 toys"),
        ("scan --workspace w.json --patchset w.json", "w.json: it is no patchset"),
        ("scan --workspace other.json --patchset p.json", "digest is that of another"),
        ("limit --workspace w.json --patch p.json", "as in --point m1"),
        ("limit --workspace w.json --patch p.json --point m22", "did you mean m2?"),
        ("limit --workspace w.json --point m1", "no patchset with the point 'm1'"),
    ],
)
def test_mistakes_are_named(main, tmp_path, command, message):
    write_patchset(tmp_path, {1: adding(30, 0), 2: adding(20, 0)})
    write(tmp_path / "other.json", BACKGROUND | {"observations": [{"name": "sr", "data": [1, 1]}]})
    status, printed = main(*command.split())
    assert status != 0
    assert message in printed


@pytest.mark.slow
def test_a_killed_scan_carries_on(main, tmp_path, fitted):
    write_patchset(tmp_path, {m: adding(100 / math.sqrt(m), 0) for m in range(1, 41)})
    with subprocess.Popen([sys.executable, SCRIPT, *SCAN, *HERE], cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.glob("results/cache/points/[!.]*")):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    done = len(list(tmp_path.glob("results/cache/points/[!.]*")))
    assert main(*SCAN, *HERE)[0] == 0
    assert 0 < len(fitted) == 40 - done < 40
    limits = [p["limit"]["observed"] / math.sqrt(p["values"][0]) for p in points_in(tmp_path)]
    assert limits == pytest.approx([limits[0]] * 40, rel=1e-3)


@pytest.mark.slow
def test_workers_give_the_same_points(tmp_path):
    files = write_patchset(tmp_path, {1: adding(30, 0), 2: adding(0, 0)})
    here = scan_patchset(*files, cache=tmp_path / "a", executor=Executor("iterative"))
    with Executor("futures", workers=1) as executor:
        assert scan_patchset(*files, cache=tmp_path / "b", executor=executor) == here
