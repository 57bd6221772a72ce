"""`scan --workspace` alone."""

import csv
import json
import re

import pytest

from tests.stats.workspaces import counting, modifier, workspace, write
from tests.workflow.workspaces import write_workspace

pytestmark = pytest.mark.slow


def test_combined_workspaces_share_their_nuisance_on_one_page(main, tmp_path):
    write_workspace(tmp_path / "a.json")
    write_workspace(tmp_path / "b.json", channel="<b>$x^", signal=20.0, observed=70.0)
    status, printed = main("scan", "--workspace", "a.json", "--workspace", "b.json")
    assert status == 0
    assert "Goodness of fit: p = " in printed
    results = tmp_path / "results"
    checks = json.loads((results / "diagnostics.json").read_text())
    assert [each["name"] for each in checks["parameters"]] == ["mu", "spread"]
    rows = list(csv.DictReader((results / "tables/postfit_yields.csv").read_text().splitlines()))
    assert [(row["Channel"], row["Data"]) for row in rows] == [("sr", "52"), ("<b>$x^", "70")]
    for row in rows:
        assert float(row["Total"]) == pytest.approx(float(row["Signal"]) + float(row["background"]))

    page = (results / "report.html").read_text()
    assert "&lt;b&gt;$x^" in page
    assert "<b>" not in page
    links = set(re.findall(r'href="((?:figures|tables)/[^"]+)"', page))
    assert links == {path.relative_to(results).as_posix() for path in results.glob("[ft]*/*")}

    # Another command leaves nothing stale.
    assert main("limit", "--workspace", "a.json")[0] == 0
    assert [path.name for path in results.glob("[!.]*.*")] == ["limit.json"]
    assert not any(results.glob("[ft]*/*"))


def test_a_model_without_nuisances_or_background_has_a_page(main, tmp_path):
    signal = {"name": "s", "data": [40.0, 0.0], "modifiers": [modifier("mu", "normfactor")]}
    write(tmp_path / "w.json", workspace({"sr": [signal]}, {"sr": [50, 0]}))
    assert main("scan", "--workspace", "w.json", "--executor", "iterative")[0] == 0
    assert "μ = 1.25 +0.19 / −0.17" in (tmp_path / "results/report.html").read_text()


def test_a_background_without_its_signal_is_named(main, tmp_path):
    spec = counting([1], [50], [50])
    del spec["channels"][0]["samples"][0]
    write(tmp_path / "w.json", spec)
    status, printed = main("scan", "--workspace", "w.json")
    assert status == 1
    assert re.search(r"w\.json: .*'mu'", printed)
