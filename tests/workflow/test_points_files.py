"""What every scan over points writes."""

import csv
import json
import math

import pytest

from hh_analysis.report.figures.points import points_figure
from hh_analysis.stats.limits import Exclusion
from hh_analysis.stats.result import Limit
from hh_analysis.stats.scans.points import layout_of, point_of
from hh_analysis.stats.scans.result import Point, PointScan
from hh_analysis.workflow.outputs.points import write_points

CLS = (0.1, 0.2, 0.3, 0.4, 0.5)


def point(name, values, mu, xsec_fb=None, *, data=True):
    limit = Limit(0.95, tuple(mu * f for f in (0.5, 0.75, 1, 1.5, 2)), 3 * mu if data else None)
    return point_of(name, values, Exclusion(0.25 if data else None, CLS, limit, False), xsec_fb)


def test_json_and_csv_hold_the_same_points(tmp_path):
    points = (point("=a", [400], 2, 10), point("b", [600], 4), Point("c", (800,), "no signal"))
    write_points(tmp_path, PointScan(("mass",), points, 0.95))
    document = json.loads((tmp_path / "points.json").read_text())
    first, second, third = document["points"]
    assert document["labels"] == ["mass"]
    assert (first["name"], first["values"], first["error"]) == ("=a", [400], None)
    assert first["cls"] == {"observed": 0.25, "expected": list(CLS)}
    assert first["limit"] == {"observed": 6, "expected": [1, 1.5, 2, 3, 4]}
    assert first["limit_fb"] == {"observed": 60, "expected": [10, 15, 20, 30, 40]}
    assert "limit_fb" not in second
    assert (third["error"], third["cls"], third["limit"]) == ("no signal", None, None)
    rows = list(csv.DictReader((tmp_path / "points.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=a", "b", "c"]
    assert [row["limit_fb_expected_plus1"] for row in rows] == ["30.0", "", ""]
    assert [row["limit_observed"] for row in rows] == ["6", "12", ""]
    assert (tmp_path / "figures/points.png").exists()


def test_a_plane_without_data_has_expected_contours_as_data(tmp_path):
    places = [(x, y) for x in (0, 4) for y in (0, 1)]
    points = tuple(point(str(at), at, math.exp(at[0] - 1), data=False) for at in places)
    write_points(tmp_path, PointScan(("$x", "y"), points, 0.95))
    contours = json.loads((tmp_path / "contours.json").read_text())
    assert (contours["labels"], contours["observed"]) == (["$x", "y"], None)
    assert [x for x, _ in contours["expected"][2][0]] == pytest.approx([1, 1, 1])
    rows = list(csv.DictReader((tmp_path / "contours.csv").read_text().splitlines()))
    assert [float(r["$x"]) for r in rows if r["contour"] == "expected"] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(("xsec_fb", "unit", "median"), [(None, "μ", 2), (10, "σ [fb]", 20)])
def test_the_brazil_plot_is_in_fb_if_the_points_are(xsec_fb, unit, median):
    points = (point("b", [600], 4, xsec_fb), point("a", [400], 2, xsec_fb))
    scan = PointScan(("mass",), points, 0.95)
    (axes,) = points_figure(scan, layout_of(scan)).axes
    assert axes.get_ylabel() == f"95% CL upper limit on {unit}"
    assert axes.lines[0].get_xydata().tolist() == [[400, median], [600, 2 * median]]


def test_points_without_a_place_get_a_row_each_and_only_failures_no_figure(tmp_path):
    scan = PointScan((), (point("one", [], 2), Point("two", (), "failed")), 0.95)
    (axes,) = points_figure(scan, layout_of(scan)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["one", "two"]
    write_points(tmp_path, PointScan((), scan.failed, 0.95))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["points.csv", "points.json"]
