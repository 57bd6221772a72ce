"""What the manual shows must run."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest

import hh_analysis
from docs import write_api
from hh_analysis.workflow.cli.main import cli
from hh_analysis.workflow.outputs.writing import read_json
from tests.event_files import write_fileset

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
SIGNAL_FILE = ROOT / "simulation/samples/hh/boosted_500.root"


@pytest.mark.parametrize("name", hh_analysis.__all__)
def test_every_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fileset = write_fileset(
        tmp_path / "hh.json", hh=([SIGNAL_FILE], {"xsec_fb": 1, "signal": True})
    )
    given = {"np": np, "ak": ak, "hist": hist, "Path": Path}
    given |= {"signal_file": str(SIGNAL_FILE), "signal_fileset": fileset}
    example = doctest.DocTestParser().get_doctest(
        getattr(hh_analysis, name).__doc__, given, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted


def test_the_reference_is_up_to_date_and_whole():
    for path, write in write_api.PAGES.items():
        assert path.read_text() == write(), "run `make api`"
        assert "|  |" not in write(), "describe each field in a #: comment"
    assert sorted(re.findall(r"(?m)^## (\w+)", write_api.page())) == sorted(hh_analysis.__all__)


def test_the_reference_has_every_key_that_a_config_takes():
    listed = {
        (table, key)
        for table, rows in re.findall(
            r"(?s)## (?:`\[(\w+)|At)(.*?)(?=\n##|$)", write_api.config_page()
        )
        for key in re.findall(r"(?m)^\| `(\w+)`", rows)
    }
    for key, value in hh_analysis.Config().as_document().items():
        own = {(key, name) for name in value} if value and isinstance(value, dict) else {("", key)}
        assert own <= listed or key == "format"


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_command_line_takes_every_command_that_is_shown(monkeypatch):
    for command in (cli, *cli.commands.values()):
        monkeypatch.setattr(command, "callback", None)
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    shown = re.findall(r"(?m)^(?:python analysis\.py|hh-analysis) (.*)", text)
    examples = [line for line in shown if not re.search(r"\[(--|OPTIONS)|\.\.\.", line)]
    assert len(examples) > 30
    for line in examples:
        cli.main(shlex.split(line, comments=True), standalone_mode=False)


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    for name in ("analysis.py", "simulation"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    text = (ROOT / "docs/tutorial.md").read_text()
    for kind, name, content in re.findall(r'(?s)```(\w+)(?: title="(.*?)")?\n(.*?)```', text):
        if kind == "console":
            subprocess.run(
                ["sh", "-ec", content], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
            )
        else:
            (tmp_path / name).write_text(content)

    assert (tmp_path / "results/report.html").exists()
    assert read_json(tmp_path / "tighter/cutflow.json")["hh"][-1]["cut"] == "pt_ll"
    for figure in re.findall(r"`(boosted/.*?)`", text):
        assert (tmp_path / figure).exists()
    assert "top_pt" in (tmp_path / "boosted/tables/ranking.csv").read_text()
    points = read_json(tmp_path / "heavy/points.json")["points"]
    assert [(p["name"], p["limit_fb"]["expected"][2] > 0) for p in points] == [
        ("SM", True),
        ("heavy", True),
    ]
