"""`limit` and `scan` with Combine's datacards."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from hh_analysis import workspace_limit
from tests.stats.datacard.cards import COUNTING, write_card
from tests.stats.datacard.test_combining import BOTH, OTHER, workspace
from tests.workflow.workspaces import BACKGROUND, adding, write_patchset

HERE = ("--executor", "iterative")
SHAPES = """\
shapes * * shapes.root $PROCESS
shapes sig * shapes.root sig$MASS
bin sr
observation -1
bin sr sr
process sig bkg
process 0 1
rate -1 -1
"""


def counting(signal, background=100, observed=100, channel="sr"):
    return (
        f"bin {channel}\nobservation {observed}\nbin {channel} {channel}\n"
        f"process sig bkg\nprocess 0 1\nrate {signal} {background}\n"
    )


def median_events(background=100):
    """The median limit on the signal's events in one bin without nuisances, in closed form."""
    return brentq(
        lambda s: 2 * (s - background * np.log1p(s / background)) - norm.isf(0.025) ** 2, 0, 1e3
    )


@pytest.fixture
def result(main, tmp_path):
    def run(name, *arguments):
        status, printed = main(*arguments, *HERE)
        assert status == 0, printed
        return json.loads((tmp_path / "results" / name).read_text())

    return run


def test_a_card_gives_its_limit_and_its_page_of_checks(result, tmp_path):
    write_card(tmp_path, counting(10).replace(" ", "\t").replace("\n", " # remark\r\n"))
    limit = result("limit.json", "limit", "--workspace", "card.txt")
    assert limit["expected"][2] == pytest.approx(median_events() / 10, rel=1e-4)
    write_card(tmp_path, COUNTING)
    scans = result("scans.json", "scan", "--workspace", "card.txt")
    assert all(name in json.dumps(scans["ranking"]) for name in ("lumi", "top"))
    assert "card.txt" in (tmp_path / "results/report.html").read_text()


def test_the_manuals_card_gives_the_limits_that_it_states(tmp_path):
    page = (Path(__file__).parents[2] / "docs/datacards.md").read_text()
    limit = workspace_limit(
        write_card(tmp_path, re.findall(r"(?s)```text\n(.*?)```", page)[0]), cl=0.95
    )
    assert f"{limit.observed:.4g} observed, {limit.expected[2]:.4g} expected" in page


def test_few_events_take_toys_that_agree_with_the_poisson_sum(result, tmp_path):
    write_card(tmp_path, counting(1, background=1, observed=1))
    limit = result("limit.json", "limit", "--workspace", "card.txt")
    exact = brentq(lambda s: poisson.cdf(1, 1 + s) / poisson.cdf(1, 1) - 0.05, 0, 20)
    assert limit["quoted"] == "toys"
    assert limit["toys"]["observed"] == pytest.approx(exact, rel=0.05)


def test_cards_and_workspaces_combine_to_the_card_that_holds_all(result, tmp_path):
    (tmp_path / "b.json").write_text(json.dumps(workspace()))
    write_card(tmp_path, OTHER.replace(" b", " sr"), name="b.txt")
    write_card(tmp_path, COUNTING)
    whole = workspace_limit(write_card(tmp_path, BOTH, name="both.txt"), cl=0.95).observed
    for files in ("card.txt", "b.json"), ("b.json", "card.txt"), ("card.txt", "y18=b.txt"):
        limit = result("limit.json", "limit", "--workspace", *files)
        assert limit["observed"] == pytest.approx(whole, rel=1e-4)


def test_a_group_can_be_fixed(result, tmp_path):
    write_card(tmp_path, counting(10) + "a lnN 1.3 -\nb lnN - 1.2\nall group = a b\n")
    limit = result("limit.json", "limit", "--workspace", "card.txt", "--fix", "all")
    assert limit["expected"][2] == pytest.approx(median_events() / 10, rel=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        "--workspace m200.txt m300.txt",
        "--workspace m300.txt --workspace m200.txt --mass 300 --mass 200",
        "--workspace m$MASS.txt --mass 200 300",
        "--workspace card.txt --mass 200 300",
    ],
)
def test_masses_give_a_brazil_plot(result, tmp_path, arguments):
    signals = {200: 10, 300: 40}
    histograms = {f"sig{mass}": [events] for mass, events in signals.items()}
    write_card(tmp_path, SHAPES, histograms | {"bkg": [100], "data_obs": [100]})
    for mass, events in signals.items():
        write_card(tmp_path, counting(events), name=f"m{mass}.txt")
    scan = result("points.json", "scan", *arguments.split())
    assert scan["labels"] == ["mass"]
    found = {point["values"][0]: point["limit"]["expected"][2] for point in scan["points"]}
    assert found == pytest.approx({m: median_events() / s for m, s in signals.items()}, rel=1e-4)
    assert (tmp_path / "results/figures/points.pdf").exists()


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["futures", "dask"])
def test_masses_are_fitted_on_workers(main, tmp_path, executor):
    for mass in 10, 40:
        write_card(tmp_path, counting(mass), name=f"m{mass}.txt")
    where = ("--executor", executor, "--workers", 2)
    assert main("scan", "--workspace", "m10.txt", "m40.txt", *where)[0] == 0
    points = json.loads((tmp_path / "results/points.json").read_text())["points"]
    events = [point["limit"]["expected"][2] * point["values"][0] for point in points]
    assert events == pytest.approx([median_events()] * 2, rel=1e-4)


def test_a_card_joins_every_point_of_a_patchset(result, tmp_path):
    patches = {100: adding(30, 0.1), 200: adding(10, 0.1)}
    write_patchset(tmp_path, patches)
    write_card(tmp_path, counting(10, channel="other"))
    files = ("--workspace", "card.txt", "w.json", "--patchset", "p.json")
    points = result("points.json", "scan", *files)["points"]
    alone = result("points.json", "scan", "--workspace", "w.json", *files[3:])["points"]
    limit = result("limit.json", "limit", *files, "--point", "m200")
    assert limit["observed"] == pytest.approx(points[1]["limit"]["observed"], rel=1e-4)
    assert limit["expected"][2] < min(alone[1]["limit"]["expected"][2], median_events() / 10)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("limit --workspace bad.txt", "bad.txt, line 7: 'discrete' is not supported"),
        ("limit --workspace missing.txt", "cannot read missing.txt"),
        ("limit --workspace m1.txt m2.txt", "if they differ in mass, use scan"),
        ("limit --workspace m1.txt --mass 1 2", "limit takes one --mass"),
        ("limit --workspace m1.txt --mass nan", "finite"),
        ("limit --workspace m1.txt --engine pyhf", "cannot fit a datacard"),
        ("limit --workspace m1.txt --patch patch.json", "cannot change a datacard"),
        ("limit --workspace w.json --mass 125", "no datacard"),
        ("limit --mass 125", "--mass needs --workspace"),
        ("scan --workspace m1.txt --mass 5 6", "nothing in m1.txt differs"),
        ("scan --workspace m1.txt m2.txt --poi r --poi k", "needs one fit"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(main, tmp_path, command, cause):
    write_card(tmp_path, counting(10) + "pdf discrete\n", name="bad.txt")
    for mass in 1, 2:
        write_card(tmp_path, counting(10 * mass), name=f"m{mass}.txt")
    (tmp_path / "w.json").write_text(json.dumps(BACKGROUND))
    (tmp_path / "patch.json").write_text('[{"op": "remove", "path": "/datacards/0/channels"}]')
    status, printed = main(*command.split(), *HERE)
    assert status != 0
    assert cause in " ".join(printed.split())
