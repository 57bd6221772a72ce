"""Where a scan's points are placed, and the contours between them."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from hh_analysis.stats.scans.points import layout_of
from hh_analysis.stats.scans.result import Outcome, Point, PointScan

BAND = (0.5, 0.7, 1.0, 1.4, 2.0)


def scan_of(places, limit_at=lambda *_: 2.0):
    def point(index, values):
        if (mu := limit_at(*values)) is None:
            return Point(str(index), values, "failed")
        return Point(str(index), values, limit=Outcome(0.9 * mu, tuple(mu * f for f in BAND)))

    points = tuple(itertools.starmap(point, enumerate(places)))
    return PointScan(tuple("xyz"[: len(points[0].values)]), points, 0.95)


def grid(xs, ys):
    return list(itertools.product(map(float, xs), map(float, ys)))


def area(rings):
    corners = [np.array(ring).T for ring in rings]
    return sum(x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in corners) / 2


def test_a_limit_that_rises_exponentially_gives_the_exact_lines():
    scan = scan_of(grid(range(11), range(4)), lambda x, y: math.exp(x + y / 2 - 5.3))
    contours = layout_of(scan).contours
    for contour, factor in zip((contours.observed, *contours.expected), (0.9, *BAND), strict=True):
        (line,) = contour.lines
        x, y = np.array(line).T
        assert x + y / 2 == pytest.approx(5.3 - math.log(factor))
        assert (y[0], y[-1]) == (0, 3)


def test_an_allowed_island_is_a_closed_line_and_a_hole():
    steps = np.linspace(-2, 2, 20)
    scan = scan_of(grid(steps, steps), lambda x, y: math.exp(1 - x * x - y * y))
    contour = layout_of(scan).contours.expected[2]
    (line,) = contour.lines
    assert line[0] == line[-1]
    assert np.hypot(*np.array(line).T) == pytest.approx(1, abs=0.02)
    assert area(contour.excluded) == pytest.approx(16 - math.pi, abs=0.1)


def test_a_failed_point_is_left_out_and_the_line_passes_over_it():
    def limit_at(x, y):
        return None if (x, y) == (2, 1) else math.exp(x - 2.2)

    layout = layout_of(scan_of(grid(range(5), range(3)), limit_at))
    (line,) = layout.contours.expected[2].lines
    assert [x for x, _ in line] == pytest.approx([2.2] * len(line))
    assert len(layout.placed) == 15


def test_values_spread_over_decades_are_interpolated_in_their_logarithm():
    layout = layout_of(scan_of(grid([1, 100, 200, 300], [0.01, 0.1, 1, 10]), lambda x, y: 0.3 / y))
    assert [axis.logarithmic for axis in layout.axes] == [False, True]
    (line,) = layout.contours.expected[2].lines
    assert [y for _, y in line] == pytest.approx([0.3] * len(line))


def columns(masses, gaps=(3, 5, 10, 20, 40, 60, 90)):
    return [(float(mass), float(mass - gap)) for mass in masses for gap in gaps]


@pytest.mark.parametrize(
    "places",
    [
        columns(range(100, 301, 50)) + columns([125, 175], [3, 5]),
        [(y, x) for x, y in columns(range(100, 301, 50))],
        columns([100, 200, 400, 800, 1600, 3200]),
        columns([100, 200, 300], [3, 6, 12, 25, 50]) + columns([150, 250], [2, 4, 9, 18, 40, 80]),
    ],
)
def test_a_contour_between_columns_along_a_diagonal_is_straight(places):
    (line,) = layout_of(scan_of(places, lambda x, y: (8 / (x - y)) ** 2)).contours.expected[2].lines
    assert np.abs(np.diff(line)) == pytest.approx(8, rel=0.1)


def test_a_diagonal_scan_follows_a_limit_that_also_rises_with_the_mass():
    scan = scan_of(columns(range(100, 401, 50)), lambda x, y: (8 / (x - y)) ** 2 * (x / 200) ** 2)
    (line,) = layout_of(scan).contours.expected[2].lines
    x, y = np.array(line).T
    assert x - y == pytest.approx(8 * x / 200, rel=0.15)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_exactly_the_excluded_points_lie_inside_the_outline(seed):
    rng = np.random.default_rng(seed)
    inner = [tuple(at) for at in rng.uniform(0.1, 0.9, (20, 2)).tolist()]
    limits = {at: math.exp(rng.normal()) for at in inner + grid([0, 1], [0, 1])}
    contour = layout_of(scan_of(limits, lambda *at: limits[at])).contours.expected[2]
    for at in inner:
        around = sum(Path(ring).contains_point(at) for ring in contour.excluded)
        assert around % 2 == (limits[at] < 1)


@pytest.mark.parametrize(
    ("places", "labels", "placed"),
    [
        ([(600,), (400,), (None,)], ["x"], 2),
        ([(600, 60), (400, 60)], ["x"], 2),
        ([(1, 7, 1), (1, 7, 2), (2, 7, 1)], ["x", "z"], 3),
        ([(1, 1), (2, 2), (3, 3)], [], 0),
        ([(1, 1, 1), (2, 1, 2), (1, 3, 1), (4, 4, 4)], [], 0),
        ([(1,), (2,), (2,)], [], 0),
        ([("loose",), ("tight",)], [], 0),
        ([(600,)], [], 0),
        ([(), ()], [], 0),
    ],
)
def test_the_axes_are_the_labels_that_vary(places, labels, placed):
    layout = layout_of(scan_of(places))
    assert ([axis.label for axis in layout.axes], len(layout.placed)) == (labels, placed)
