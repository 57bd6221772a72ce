"""The least χ² of four mass constraints over two neutrinos that share the missing momentum.

The unknowns are the first neutrino's (px, py) and both pz. The χ² has several minima, so
Levenberg–Marquardt descends from many starts, and follows the best few until they settle. Many
events descend side by side, each in its own lane.

The global minimum is not guaranteed: `benchmarks/minimisers.py` counts how often it is missed.
"""

from __future__ import annotations

from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....common.compiling import compiled
from ....common.lanes import WIDTH, Lanes, filled, if_less, load, sqrt, store

Array = NDArray[np.float64]
Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
Rows = NDArray[np.int64]
#: Four peaks, four widths and `joint`. Each residual is (m² − peak²) / width.
Hypothesis: TypeAlias = tuple[tuple[float, ...], tuple[float, ...], bool]
Constraints: TypeAlias = tuple[tuple[Four, Lanes, float], ...]

#: A χ² below this counts as solved, and no better one is looked for.
SOLVED = 1e-10

_DIRECTIONS = 4
#: In each direction, either pz of each neutrino is a start.
_SIDES = 4
_ROUGH_STEPS = 16
_STEPS = 8
_FINALISTS = 4
_FINAL_ROUNDS = 7
_ROUND_STEPS = 10
#: A descent has settled when a step would change χ² by less than this share.
_SETTLED = 1e-11
_FIRST_DAMPING = 10.0
#: GeV². Keeps derivatives finite where a neutrino is at rest.
_SOFTENING = 1e-8
#: Events that are searched at a time, so that their finalists stay in the processor's cache.
_BATCH = 4096

# The rows of an event: four visible four-vectors, and then the MET.
_MET, _EVENT_ROWS = 16, 18
# The rows of a descent: the four unknowns, and then these.
_DAMPING, _CHI2, _CHANGE, _DESCENT_ROWS = 4, 5, 6, 7

_inlined = compiled(forceinline=True, error_model="numpy")
_compiled = compiled(error_model="numpy")


@_inlined
def _dot(a: Four, b: Four) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@_inlined
def minkowski(a: Four, b: Four) -> Lanes:
    """Return the product of two (px, py, pz, E)."""
    return a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]


@_inlined
def four_rows(block: Array, row: int) -> Four:
    return load(block, row), load(block, row + 1), load(block, row + 2), load(block, row + 3)


@_inlined
def positive(value: Lanes) -> Lanes:
    return if_less(value, 0.0, 0.0, value)


@_inlined
def _neutrinos(events: Array, unknowns: Four) -> tuple[Four, Four]:
    x, y, u, v = unknowns
    other_x, other_y = load(events, _MET) - x, load(events, _MET + 1) - y
    a = x, y, u, sqrt(_SOFTENING + x * x + y * y + u * u)
    return a, (
        other_x,
        other_y,
        v,
        sqrt(_SOFTENING + other_x * other_x + other_y * other_y + v * v),
    )


@_inlined
def _constraint(events: Array, k: int, peak: float, width: float) -> tuple[Four, Lanes, float]:
    """Return (p, c, w) of the residual c + p·a, or for both neutrinos c + p·(a + b) + w a·b."""
    p, w = four_rows(events, 4 * k), 2 / width
    return (p[0] * w, p[1] * w, p[2] * w, p[3] * w), (minkowski(p, p) - peak * peak) / width, w


@_inlined
def _residual(p: Four, constant: Lanes, n: Four) -> Lanes:
    return constant - p[0] * n[0] - p[1] * n[1] - p[2] * n[2] + p[3] * n[3]


@_inlined
def _residuals(constraints: Constraints, joint: bool, a: Four, b: Four) -> Four:
    (p0, c0, w0), (p1, c1, w1), (p2, c2, _), (p3, c3, _) = constraints
    if joint:
        both, product = (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]), minkowski(a, b)
        r0, r1 = _residual(p0, c0, both) + w0 * product, _residual(p1, c1, both) + w1 * product
    else:
        r0, r1 = _residual(p0, c0, a), _residual(p1, c1, b)
    return r0, r1, _residual(p2, c2, a), _residual(p3, c3, b)


@_inlined
def _newton_step(
    constraints: Constraints, joint: bool, a: Four, b: Four, r: Four, damping: Lanes
) -> Four:
    """Return what to subtract from the unknowns (x, y, u, v) = (a_x, a_y, a_z, b_z)."""
    (p0, _, w0), (p1, _, w1), (p2, _, _), (p3, _, _) = constraints
    over_a, over_b, zero = 1.0 / a[3], 1.0 / b[3], filled(0.0)
    ax, ay, az = a[0] * over_a, a[1] * over_a, a[2] * over_a
    bx, by, bz = b[0] * over_b, b[1] * over_b, b[2] * over_b

    # With as many unknowns as constraints, the Jacobian is singular at any minimum above zero,
    # so Gauss–Newton alone stalls there. Add the curvature of the energies, where positive.
    if joint:
        energy, apart_x, apart_y, apart_z = a[3] + b[3], ax - bx, ay - by, az - bz
        e0, e1 = p0[3] + w0 * energy, p1[3] + w1 * energy
        x0, y0, x1, y1 = e0 * apart_x, e0 * apart_y, e1 * apart_x, e1 * apart_y
        along_u, along_v = b[3] * apart_z, a[3] * apart_z
        u0, u1 = p0[3] * az - p0[2] + w0 * along_u, p1[3] * az - p1[2] + w1 * along_u
        v0, v1 = p0[3] * bz - p0[2] - w0 * along_v, p1[3] * bz - p1[2] - w1 * along_v
        pull, pair = r[0] * p0[3] + r[1] * p1[3], positive(r[0] * w0 + r[1] * w1)
        bend_a = (positive(pull + r[2] * p2[3]) + pair * b[3]) * over_a
        bend_b = (positive(pull + r[3] * p3[3]) + pair * a[3]) * over_b
    else:
        x0, y0, u0, v0 = p0[3] * ax - p0[0], p0[3] * ay - p0[1], p0[3] * az - p0[2], zero
        x1, y1, u1, v1 = p1[0] - p1[3] * bx, p1[1] - p1[3] * by, zero, p1[3] * bz - p1[2]
        bend_a = positive(r[0] * p0[3] + r[2] * p2[3]) * over_a
        bend_b = positive(r[1] * p1[3] + r[3] * p3[3]) * over_b
    x2, y2, u2 = p2[3] * ax - p2[0], p2[3] * ay - p2[1], p2[3] * az - p2[2]
    x3, y3, v3 = p3[0] - p3[3] * bx, p3[1] - p3[3] * by, p3[3] * bz - p3[2]
    dx, dy = (x0, x1, x2, x3), (y0, y1, y2, y3)

    bent_ax, bent_ay, bent_bx, bent_by = bend_a * ax, bend_a * ay, bend_b * bx, bend_b * by
    diagonal = bend_a + bend_b + damping
    xx = _dot(dx, dx) + (diagonal - bent_ax * ax - bent_bx * bx)
    yy = _dot(dy, dy) + (diagonal - bent_ay * ay - bent_by * by)
    xy = _dot(dx, dy) - bent_ax * ay - bent_bx * by
    uu = damping + u0 * u0 + u1 * u1 + u2 * u2 + bend_a * (1.0 - az * az)
    vv = damping + v0 * v0 + v1 * v1 + v3 * v3 + bend_b * (1.0 - bz * bz)
    xu = x0 * u0 + x1 * u1 + x2 * u2 - bent_ax * az
    yu = y0 * u0 + y1 * u1 + y2 * u2 - bent_ay * az
    xv = x0 * v0 + x1 * v1 + x3 * v3 + bent_bx * bz
    yv = y0 * v0 + y1 * v1 + y3 * v3 + bent_by * bz
    uv = u0 * v0 + u1 * v1
    gx, gy = _dot(dx, r), _dot(dy, r)
    gu, gv = u0 * r[0] + u1 * r[1] + u2 * r[2], v0 * r[0] + v1 * r[1] + v3 * r[3]

    # Eliminate (x, y), solve for (u, v), and substitute back.
    inverse = 1.0 / (xx * yy - xy * xy)
    ux, uy = (yy * xu - xy * yu) * inverse, (xx * yu - xy * xu) * inverse
    vx, vy = (yy * xv - xy * yv) * inverse, (xx * yv - xy * xv) * inverse
    x, y = (yy * gx - xy * gy) * inverse, (xx * gy - xy * gx) * inverse
    uu, uv, vv = uu - xu * ux - yu * uy, uv - xu * vx - yu * vy, vv - xv * vx - yv * vy
    gu, gv = gu - xu * x - yu * y, gv - xv * x - yv * y
    inverse = 1.0 / (uu * vv - uv * uv)
    u, v = (vv * gu - uv * gv) * inverse, (uu * gv - uv * gu) * inverse
    return x - ux * u - vx * v, y - uy * u - vy * v, u, v


@_inlined
def _fours_if_less(a: Lanes, b: Lanes, then: Four, otherwise: Four) -> Four:
    return (
        if_less(a, b, then[0], otherwise[0]),
        if_less(a, b, then[1], otherwise[1]),
        if_less(a, b, then[2], otherwise[2]),
        if_less(a, b, then[3], otherwise[3]),
    )


@_compiled
def _descend(events: Array, hypothesis: Hypothesis, descents: Array, steps: np.intp) -> None:
    """Improve one descent in each lane. For each plain constant `steps`, it would compile again."""
    peaks, widths, joint = hypothesis
    constraints = (
        _constraint(events, 0, peaks[0], widths[0]),
        _constraint(events, 1, peaks[1], widths[1]),
        _constraint(events, 2, peaks[2], widths[2]),
        _constraint(events, 3, peaks[3], widths[3]),
    )
    a, b = _neutrinos(events, four_rows(descents, 0))
    r = _residuals(constraints, joint, a, b)
    damping, chi2, change = load(descents, _DAMPING), _dot(r, r), filled(0.0)
    for _ in range(steps):
        x, y, u, v = _newton_step(constraints, joint, a, b, r, damping)
        new_a, new_b = _neutrinos(events, (a[0] - x, a[1] - y, a[2] - u, b[2] - v))
        new_r = _residuals(constraints, joint, new_a, new_b)
        new = _dot(new_r, new_r)
        a, b = _fours_if_less(new, chi2, new_a, a), _fours_if_less(new, chi2, new_b, b)
        r = _fours_if_less(new, chi2, new_r, r)
        damping = damping * if_less(new, chi2, 0.3, 5.0)
        change, chi2 = new - chi2, if_less(new, chi2, new, chi2)
    for row, value in enumerate((a[0], a[1], a[2], b[2], damping, chi2, change)):
        store(descents, row, value)


@_inlined
def _start_pz(lepton: Four, mass: float, px: Lanes, py: Lanes, side: float) -> Lanes:
    """Return one of the two pz that give the lepton and its neutrino about this mass."""
    lepton_pt = sqrt(lepton[0] * lepton[0] + lepton[1] * lepton[1] + _SOFTENING)
    pt = sqrt(px * px + py * py + _SOFTENING)
    cosh = (mass * mass / 2 + lepton[0] * px + lepton[1] * py) / (lepton_pt * pt)
    cosh = if_less(cosh, 1.05, 1.05, if_less(cosh, 20.0, cosh, 20.0))
    return pt / lepton_pt * (lepton[2] * cosh + side * lepton[3] * sqrt(cosh * cosh - 1.0))


@_compiled
def _place_starts(
    events: Array, peaks: tuple[float, ...], quarter_turns: int, starts: Array
) -> None:
    l1, l2 = four_rows(events, 8), four_rows(events, 12)
    met_x, met_y = load(events, _MET), load(events, _MET + 1)
    reach = 25.0 + 0.3 * sqrt(met_x * met_x + met_y * met_y)
    # Directions follow the event, so that the result does not depend on its azimuth.
    pt = sqrt(l1[0] * l1[0] + l1[1] * l1[1])
    cos, sin = if_less(0.0, pt, l1[0] / pt, 1.0), if_less(0.0, pt, l1[1] / pt, 0.0)
    for _ in range(quarter_turns):
        cos, sin = 0.0 - sin, cos
    x, y = 0.5 * met_x + reach * cos, 0.5 * met_y + reach * sin
    for sides in range(_SIDES):
        u = _start_pz(l1, peaks[2], x, y, 2.0 * (sides % 2) - 1)
        v = _start_pz(l2, peaks[3], met_x - x, met_y - y, 2.0 * (sides // 2) - 1)
        for row, value in enumerate((x, y, u, v, filled(_FIRST_DAMPING))):
            store(starts[sides], row, value)


@_compiled
def fill_lanes(block: Array, table: Array, rows: Rows) -> None:
    """Give each lane one of the table's first `rows`. Spare lanes repeat the last."""
    for lane in range(WIDTH):
        row = rows[min(lane, len(rows) - 1)]
        for column in range(len(block)):
            block[column, lane] = table[row, column]


@_inlined
def _enter(finalists: Array, event: int, descents: Array, lane: int) -> None:
    """Put this lane's descent in the place of the event's worst finalist, if it is better."""
    worst = first = event * _FINALISTS
    for place in range(first + 1, first + _FINALISTS):
        worst = place if finalists[place, _CHI2] > finalists[worst, _CHI2] else worst
    if descents[_CHI2, lane] < finalists[worst, _CHI2]:
        for row in range(_DESCENT_ROWS):
            finalists[worst, row] = descents[row, lane]


@_compiled
def _try_starts(
    table: Array, going: Rows, hypothesis: Hypothesis, direction: int, finalists: Array
) -> None:
    """Take the first steps from the starts in one direction, for the events that are `going`."""
    peaks, _, joint = hypothesis
    events, starts = np.empty((_EVENT_ROWS, WIDTH)), np.empty((_SIDES, _DESCENT_ROWS, WIDTH))
    # Unequal σ make narrow curved valleys. The first steps weigh all masses alike.
    rough = 0.3 * peaks[0], 0.3 * peaks[1], 0.3 * peaks[2], 0.3 * peaks[3]
    for first in range(0, len(going), WIDTH):
        fill_lanes(events, table, going[first:])
        _place_starts(events, peaks, direction, starts)
        for start in range(_SIDES):
            descents = starts[start]
            _descend(events, (peaks, rough, joint), descents, np.intp(_ROUGH_STEPS))
            _descend(events, hypothesis, descents, np.intp(_STEPS))
            for lane in range(min(WIDTH, len(going) - first)):
                _enter(finalists, going[first + lane], descents, lane)


@_compiled
def _follow(
    table: Array, going: Rows, owners: Rows, hypothesis: Hypothesis, finalists: Array
) -> None:
    """Take a round of steps with the finalists that are `going`. `owners` are their events."""
    events, descents = np.empty((_EVENT_ROWS, WIDTH)), np.empty((_DESCENT_ROWS, WIDTH))
    for first in range(0, len(going), WIDTH):
        fill_lanes(events, table, owners[first:])
        fill_lanes(descents, finalists, going[first:])
        _descend(events, hypothesis, descents, np.intp(_ROUND_STEPS))
        for lane in range(min(WIDTH, len(going) - first)):
            for row in range(_DESCENT_ROWS):
                finalists[going[first + lane], row] = descents[row, lane]


def _search(table: Array, hypothesis: Hypothesis) -> Array:
    """Between the stages, what is solved or settled leaves, so that all lanes have work."""
    finalists = np.full((len(table) * _FINALISTS, _DESCENT_ROWS), np.inf)
    chi2, change = finalists[:, _CHI2], finalists[:, _CHANGE]

    def least() -> Array:
        return reduce(np.minimum, chi2.reshape(-1, _FINALISTS).T)

    for direction in range(_DIRECTIONS):
        _try_starts(table, np.flatnonzero(least() >= SOLVED), hypothesis, direction, finalists)
    going = np.arange(len(finalists))
    for _ in range(_FINAL_ROUNDS):
        moving = ~(np.abs(change[going]) < _SETTLED * chi2[going])
        going = going[moving & (least() >= SOLVED)[going // _FINALISTS]]
        _follow(table, going, going // _FINALISTS, hypothesis, finalists)
    return least()


def least_chi2(visibles: list[Array], met: Array, masses: Array, *, joint: bool) -> Array:
    """Return each event's least Σ (m² − peak²)² / σ⁴ over four masses.

    `masses` holds four (peak, σ). Each is that of one of the `visibles` with a neutrino: the
    first, the second, the first and the second. If `joint`, the first two masses take both
    neutrinos instead. The last two `visibles` are the leptons.
    """
    table, chi2 = np.hstack([*visibles, met]), np.empty(len(met))
    hypothesis = tuple(masses[:, 0]), tuple(masses[:, 1] ** 2), joint
    for first in range(0, len(met), _BATCH):
        chi2[first : first + _BATCH] = _search(table[first : first + _BATCH], hypothesis)
    return chi2
