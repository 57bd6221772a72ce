"""The options of `limit` and `scan` for any workspace."""

import json
import math

import numpy as np
import pytest
from scipy.optimize import bisect
from scipy.stats import norm, poisson

from tests.stats.test_toys import exact_limit
from tests.stats.workspaces import counting, modifier, stock_cls, workspace, write
from tests.workflow.workspaces import BACKGROUND, SPREAD, adding, write_patchset, write_workspace

HERE = ("--executor", "iterative")


@pytest.fixture
def result(main, tmp_path):
    """Runs a command that must succeed. Returns one of its files, and what it printed."""

    def run(name, command):
        status, printed = main(*command.split(), *HERE)
        assert status == 0, printed
        text = (tmp_path / "results" / name).read_text()
        return json.loads(text, parse_constant=pytest.fail), printed

    return run


def test_the_significance_and_the_engine_are_printed_and_stored(result, tmp_path):
    write_workspace(tmp_path / "w.json", observed=70.0)
    exact = math.sqrt(2 * (70 * math.log(70 / 60) - 10))
    for option, engine in ("", "hh-analysis"), ("--engine pyhf", "pyhf"):
        limit, printed = result("limit.json", f"limit --workspace w.json --fix spread=1 {option}")
        assert limit["significance"]["observed"] == pytest.approx(exact, rel=1e-4)
        assert f"Observed significance: {exact:.4g}σ (p₀ = {norm.sf(exact):.3g})" in printed
        assert limit["engine"].startswith(engine)


def test_two_parameters_of_interest_need_a_choice(main, result, tmp_path):
    spec = counting([9, 2], [50, 40], [57, 50])
    other = {"name": "t", "data": [1, 8], "modifiers": [modifier("nu", "normfactor")]}
    spec["channels"][0]["samples"].append(other)
    spec["measurements"][0]["config"]["poi"] = "mu nu"
    write(tmp_path / "w.json", spec)
    status, printed = main("limit", "--workspace", "w.json")
    assert status == 1
    assert "'mu' and 'nu'; choose one with --poi" in printed

    limit, _ = result("limit.json", "limit --workspace w.json --poi nu")
    spec["measurements"][0]["config"]["poi"] = "nu"
    assert stock_cls(spec, limit["observed"])[0] == pytest.approx(0.05, rel=5e-3)
    plane, _ = result("regions.json", "limit --workspace w.json --poi nu --poi mu")
    assert plane["best"] == pytest.approx([76 / 70, 46 / 70])
    assert (tmp_path / "results/figures/regions.pdf").exists()

    # The first limit leaves the plane true, and one with mu fixed does not.
    result("limit.json", "limit --workspace w.json --poi nu")
    assert (tmp_path / "results/regions.json").exists()
    result("limit.json", "limit --workspace w.json --poi nu --fix mu=1")
    assert not any((tmp_path / "results").rglob("regions.*"))


def test_a_stale_digest_names_the_option_that_goes_on(main, result, tmp_path):
    write_patchset(tmp_path, {1: adding(30, 0)})
    changed = BACKGROUND | {"observations": [{"name": "sr", "data": [45, 1]}]}
    write(tmp_path / "w.json", changed)
    command = "scan --workspace w.json --patchset p.json"
    status, printed = main(*command.split())
    assert (status, "--ignore-digest" in printed) == (1, True)
    (point,) = result("points.json", f"{command} --ignore-digest")[0]["points"]
    whole = counting([30, 0], [50, 0.5], [45, 1], SPREAD)
    assert stock_cls(whole, point["limit"]["observed"])[0] == pytest.approx(0.05, rel=5e-3)


def test_patchsets_of_two_workspaces_are_matched_by_point(result, tmp_path):
    second = workspace({"far": [{"name": "b", "data": [90], "modifiers": [SPREAD]}]}, {"far": [80]})
    (tmp_path / "b").mkdir()
    write_patchset(tmp_path, {1: adding(30, 0), 2: adding(20, 0), 3: adding(10, 0)})
    write_patchset(tmp_path / "b", {4: adding(1), 2: adding(15), 1: adding(5)}, second)
    files = "--workspace w.json --patchset p.json --workspace b/w.json --patchset b/p.json"
    scan, printed = result("points.json", f"scan {files}")
    assert "not all patchsets have them: m3, m4" in printed
    for point, (near, far) in zip(scan["points"], [(30, 5), (20, 15)], strict=True):
        whole = counting([near, 0, far], [50, 0.5, 90], [55, 1, 80], SPREAD)
        assert stock_cls(whole, point["limit"]["observed"])[0] == pytest.approx(0.05, rel=5e-3)
    limit, _ = result("limit.json", f"limit {files} --point m2")
    assert limit["observed"] == pytest.approx(scan["points"][1]["limit"]["observed"], rel=1e-4)


def test_toys_on_a_patchset_run_for_the_points_with_few_events(result, tmp_path):
    known = workspace({"sr": [{"name": "b", "data": [50, 0.5], "modifiers": []}]}, {"sr": [55, 1]})
    write_patchset(tmp_path, {1: adding(30, 0), 2: adding(0, 5)}, known)
    scan, printed = result("points.json", "scan --workspace w.json --patchset p.json --toys 100")
    many, few = scan["points"]
    assert (many["toys"], few["toys"]["toys"]) == (None, 100)
    assert few["limit"]["observed"] == pytest.approx(exact_limit(0.5, 1) / 5, rel=0.08)
    assert "From toys, since their events are few: m2." in printed


@pytest.mark.slow
def test_a_signal_of_one_simulated_event_has_a_limit_and_open_bands(result, tmp_path):
    spec = counting([4], [0.1], [0])
    spec["channels"][0]["samples"][0]["modifiers"].append(modifier("mc", "shapesys", [4]))
    write(tmp_path / "w.json", spec)
    limit, printed = result("limit.json", "limit --workspace w.json")
    assert limit["toys"]["observed"] == pytest.approx(summed_limit(4, 0.1), rel=0.02)
    assert limit["toys"]["expected_band"][3:] == [None, None]
    assert "to ∞), from 500 toys" in printed


def summed_limit(signal, background):
    """For no event and one simulated one, from a sum over all outcomes of both counts."""
    counts, simulated = np.meshgrid(np.arange(20), np.arange(12))
    gamma = np.geomspace(1e-6, 40, 1000)[:, None, None]

    def log_likelihood(mu, gamma):
        return poisson.logpmf(counts, mu * signal * gamma + background) + poisson.logpmf(
            simulated, gamma
        )

    best = poisson.logpmf(counts, np.maximum(counts, background))
    best += poisson.logpmf(simulated, simulated)

    def cls(mu):
        held = log_likelihood(mu, gamma).max(axis=0)
        q = np.where(counts - background < mu * signal * simulated, best - held, 0)
        q[0, 0] = 0
        tail = q >= q[1, 0] - 1e-4
        with_signal, without = (np.exp(log_likelihood(m, 1 / (1 + m * signal))) for m in (mu, 0))
        return with_signal[tail].sum() / without[tail].sum()

    return bisect(lambda mu: cls(mu) - 0.05, 0.5, 10, xtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fix spread=one", "--fix takes NAME or NAME=NUMBER"),
        ("--fix spread=1 --fix spread=2", "two values"),
        ("--poi mu --poi mu", "two different ones"),
        ("--poi nu", "'nu'"),
    ],
)
def test_mistakes_are_named(main, tmp_path, options, message):
    write_workspace(tmp_path / "w.json")
    status, printed = main("limit", "--workspace", "w.json", *options.split())
    assert status != 0
    assert message in printed
