"""Every recipe of the manual runs, and does what the page says."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest

from hh_analysis import Executor
from hh_analysis.workflow.outputs.writing import read_json
from tests.event_files import write_fileset

PAGE = Path(__file__).parents[2] / "docs/recipes.md"


@pytest.mark.slow
def test_the_recipes(main, samples, tmp_path, monkeypatch):
    write_fileset(
        tmp_path / "mine.json",
        hh=([samples[0] / "s0.root"], {"xsec_fb": 0.05, "signal": True}),
        tt=([samples[0] / "b0.root"], {"xsec_fb": 2.0}),
    )
    monkeypatch.setattr("hh_analysis.workflow.pipeline.Executor", partial(Executor, "iterative"))
    names, results = {}, []
    for kind, name, text in re.findall(
        r'(?s)```(\w+)(?: title="(.*?)")?\n(.*?)```', PAGE.read_text()
    ):
        if name:
            (tmp_path / name).write_text(text)
        elif kind == "python":
            exec(text, names)
        for line in text.splitlines() if kind == "console" else ():
            status, printed = main(*shlex.split(line)[2:], "--executor", "iterative")
            assert status == 0, printed
            if " limit --fileset" in line:
                results.append(read_json(tmp_path / "results/inference.json"))

    usual, less_data, injected, coarse, by_hand, mass, same_sign = results
    assert less_data["limit"]["expected"][2] > usual["limit"]["expected"][2]
    assert injected["best_fit"]["mu"] == pytest.approx(2, rel=0.01)
    assert len(coarse["categories"][0]["edges"]) <= 3
    assert by_hand["categories"][0]["edges"] == [0, 0.2, 1]
    assert mass["categories"][0]["edges"] == [95, 115, 140]
    assert same_sign["categories"][-1]["name"] == "same_sign"
    assert "norm_tt" in str(same_sign["workspace"])
    assert "xsec_tt" in str(coarse["workspace"])
    assert 1.5 < read_json(tmp_path / "counting/limit.json")["observed"] < 2.5
    points = read_json(tmp_path / "signals/points.json")["points"]
    standard, double, harder = (point["limit_fb"]["expected"][2] for point in points)
    assert standard == pytest.approx(double, rel=1e-4)
    assert standard != pytest.approx(harder, rel=1e-3)
    selected = read_json(tmp_path / "counts/cutflow.json")["hh"][-1]
    assert (names["events"].process == "hh").sum() == selected["events"]
    assert names["scores"]["hh"].weight.sum() == pytest.approx(selected["xsec_fb"])

    analysis = names["analysis"]
    selection, scores = analysis.select(), analysis.score()
    events = next(selection.datasets[0].events())
    for result in (
        selection,
        *selection.datasets,
        events,
        scores,
        *scores.datasets,
        analysis.limit(),
    ):
        assert len(repr(result)) < 200
