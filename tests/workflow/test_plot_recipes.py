"""Every recipe of docs/plots.md runs, and does what the page says."""

import re
import shlex
from itertools import product
from pathlib import Path

import pytest
import uproot
import yaml

from hh_analysis.workflow.outputs.writing import read_json
from tests.event_files import write_fileset
from tests.workflow.test_fitted_regions import datasets  # noqa: F401

PAGE = Path(__file__).parents[2] / "docs/plots.md"


@pytest.mark.slow
def test_the_recipes(main, datasets, tmp_path):  # noqa: F811
    write_fileset(tmp_path / "mine.json", **{name: datasets[name] for name in ("hh", "tt", "b")})
    printed = []
    for kind, name, text in re.findall(
        r'(?s)```(\w+)(?: title="(.*?)")?\n(.*?)```', PAGE.read_text()
    ):
        if kind != "console":
            (tmp_path / name).write_text(text)
            continue
        status, said = main(*shlex.split(text)[2:], "--executor", "iterative")
        assert status == 0, said
        printed.append(said)

    assert (tmp_path / "look/figures/mass_same_sign.pdf").exists()
    assert "The recorded data of the control region same_sign are fitted" in printed[1]
    assert re.findall(r"(?m)^(.*)…$", printed[2]) == ["Drawing the report"]
    assert "norm_tt" in (tmp_path / "blind/tables/control_fit.csv").read_text()
    styled = (tmp_path / "blind/figures/mass.postfit.png").read_bytes()
    assert main("report", "--from", "blind", "--output", "again")[0] == 0
    assert (tmp_path / "again/figures/mass.postfit.png").read_bytes() == styled

    # cabinetry fills in its path in this way, and takes the values and their errors.
    config = yaml.safe_load((tmp_path / "cabinetry.yml").read_text())
    (jes,), found = config["Systematics"], {}
    for region, sample, side in product(config["Regions"], config["Samples"], ("", "Up", "Down")):
        if not (side and sample.get("Data")):
            parts = config["General"] | region | sample | jes.get(side, {})
            file, _, name = parts["InputPath"].format(**parts).partition(":")
            with uproot.open(tmp_path / file) as opened:
                found[region["Name"], sample["Name"], side] = opened[name].values().tolist()
    workspace = read_json(tmp_path / "blind/workspace.json")
    assert found["same_sign", "Data", ""] == workspace["observations"][-1]["data"]
    (tt,) = (each for each in workspace["channels"][-1]["samples"] if each["name"] == "tt")
    (sizes,) = (each["data"] for each in tt["modifiers"] if each["name"] == "jes")
    for side, factor in (("", 1), ("Up", sizes["hi"]), ("Down", sizes["lo"])):
        assert found["same_sign", "tt", side] == pytest.approx([factor * tt["data"][0]])
