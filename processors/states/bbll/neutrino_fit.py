"""The least χ² of four mass constraints over two neutrinos that share the missing momentum.

The unknowns are the first neutrino's (px, py) and both pz. The χ² has several minima, so
Levenberg–Marquardt descends from many starts. The descent uses tuples and no branches, which
lets the compiler run the starts side by side in SIMD lanes.

The global minimum is not guaranteed. Against a far longer search, log(1 + χ²) came out over 0.01
too high in none of 1,766 Delphes events for Topness, and in 0.3% of them for Higgsness.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....common.compiling import compiled

Array = NDArray[np.float64]
Four = tuple[float, float, float, float]

_DIRECTIONS = 4
_STARTS = 4 * _DIRECTIONS
_ROUGH_STEPS = 16
_STEPS = 8
_FINALISTS = 4
_FINAL_STEPS = 70
_FIRST_DAMPING = 10.0
#: GeV². Keeps derivatives finite where a neutrino is at rest.
_SOFTENING = 1e-8

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_inlined = compiled(forceinline=True, **_OPTIONS)
_compiled = compiled(**_OPTIONS)


@_inlined
def _dot(a: Four, b: Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@_inlined
def _add(a: Four, scale: float, b: Four) -> Four:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3]


@_inlined
def _four(row: Array) -> Four:
    return row[0], row[1], row[2], row[3]


@_inlined
def _neutrino(px: float, py: float, pz: float) -> Four:
    return px, py, pz, math.sqrt(px * px + py * py + pz * pz + _SOFTENING)


@_inlined
def _residuals(terms: tuple[Four, ...], a: Four, b: Four) -> Four:
    r = _add(terms[0], a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2], terms[9])
    r = _add(_add(_add(_add(r, a[0], terms[1]), a[1], terms[2]), a[2], terms[3]), a[3], terms[4])
    return _add(_add(_add(_add(r, b[0], terms[5]), b[1], terms[6]), b[2], terms[7]), b[3], terms[8])


@_inlined
def _newton_step(terms: tuple[Four, ...], a: Four, b: Four, r: Four, damping: float) -> Four:
    """Return what to subtract from the unknowns (x, y, u, v) = (a_x, a_y, a_z, b_z)."""
    _, a_x, a_y, a_z, a_e, b_x, b_y, b_z, b_e, pair = terms
    over_a, over_b = 1 / a[3], 1 / b[3]
    ax, ay, az = a[0] * over_a, a[1] * over_a, a[2] * over_a
    bx, by, bz = b[0] * over_b, b[1] * over_b, b[2] * over_b
    energy = a[3] + b[3]
    dx = _add(_add(_add(_add(a_x, -1.0, b_x), ax, a_e), -bx, b_e), energy * (ax - bx), pair)
    dy = _add(_add(_add(_add(a_y, -1.0, b_y), ay, a_e), -by, b_e), energy * (ay - by), pair)
    du = _add(_add(a_z, az, a_e), b[3] * (az - bz), pair)
    dv = _add(_add(b_z, bz, b_e), a[3] * (bz - az), pair)

    # With as many unknowns as constraints, the Jacobian is singular at any minimum above zero,
    # so Gauss–Newton alone stalls there. Add the curvature of the energies, where positive.
    bend_a = max(_dot(r, a_e) * over_a, 0.0)
    bend_b = max(_dot(r, b_e) * over_b, 0.0)
    bend_ab = max(_dot(r, pair), 0.0)
    bend_a += bend_ab * b[3] * over_a
    bend_b += bend_ab * a[3] * over_b
    xx = _dot(dx, dx) + bend_a * (1 - ax * ax) + bend_b * (1 - bx * bx) + damping
    yy = _dot(dy, dy) + bend_a * (1 - ay * ay) + bend_b * (1 - by * by) + damping
    uu = _dot(du, du) + bend_a * (1 - az * az) + damping
    vv = _dot(dv, dv) + bend_b * (1 - bz * bz) + damping
    xy = _dot(dx, dy) - bend_a * ax * ay - bend_b * bx * by
    xu = _dot(dx, du) - bend_a * ax * az
    yu = _dot(dy, du) - bend_a * ay * az
    xv = _dot(dx, dv) + bend_b * bx * bz
    yv = _dot(dy, dv) + bend_b * by * bz
    uv = _dot(du, dv)
    gx, gy, gu, gv = _dot(dx, r), _dot(dy, r), _dot(du, r), _dot(dv, r)

    # Eliminate (x, y), solve for (u, v), and substitute back.
    inverse = 1 / (xx * yy - xy * xy)
    ux, uy = (yy * xu - xy * yu) * inverse, (xx * yu - xy * xu) * inverse
    vx, vy = (yy * xv - xy * yv) * inverse, (xx * yv - xy * xv) * inverse
    x, y = (yy * gx - xy * gy) * inverse, (xx * gy - xy * gx) * inverse
    uu, uv, vv = uu - xu * ux - yu * uy, uv - xu * vx - yu * vy, vv - xv * vx - yv * vy
    gu, gv = gu - xu * x - yu * y, gv - xv * x - yv * y
    inverse = 1 / (uu * vv - uv * uv)
    u, v = (vv * gu - uv * gv) * inverse, (uu * gv - uv * gu) * inverse
    return x - ux * u - vx * v, y - uy * u - vy * v, u, v


@_compiled
def _descend(table: Array, met: Array, state: Array, starts: int, steps: int) -> None:
    """Improve the first `starts` columns of `state`: four unknowns, the damping and χ²."""
    terms = (
        _four(table[0]), _four(table[1]), _four(table[2]), _four(table[3]), _four(table[4]),
        _four(table[5]), _four(table[6]), _four(table[7]), _four(table[8]), _four(table[9]),
    )  # fmt: skip
    met_x, met_y = met[0], met[1]
    for _ in range(steps):
        for i in range(starts):
            old = state[0, i], state[1, i], state[2, i], state[3, i]
            damping = state[4, i]
            a = _neutrino(old[0], old[1], old[2])
            b = _neutrino(met_x - old[0], met_y - old[1], old[3])
            r = _residuals(terms, a, b)
            new = _add(old, -1.0, _newton_step(terms, a, b, r, damping))
            a = _neutrino(new[0], new[1], new[2])
            b = _neutrino(met_x - new[0], met_y - new[1], new[3])
            new_r = _residuals(terms, a, b)
            old_chi2, new_chi2 = _dot(r, r), _dot(new_r, new_r)
            better = new_chi2 < old_chi2  # false for NaN too
            state[0, i] = new[0] if better else old[0]
            state[1, i] = new[1] if better else old[1]
            state[2, i] = new[2] if better else old[2]
            state[3, i] = new[3] if better else old[3]
            state[4, i] = damping * (0.3 if better else 5.0)
            state[5, i] = new_chi2 if better else old_chi2


@_inlined
def _start_pz(lepton: Array, mass: float, px: float, py: float, side: float) -> float:
    """Return one of the two pz that give the lepton and its neutrino about this mass."""
    lepton_pt = math.sqrt(lepton[0] ** 2 + lepton[1] ** 2 + _SOFTENING)
    pt = math.sqrt(px * px + py * py + _SOFTENING)
    cosh = (mass * mass / 2 + lepton[0] * px + lepton[1] * py) / (lepton_pt * pt)
    cosh = min(max(cosh, 1.05), 20.0)
    return pt / lepton_pt * (lepton[2] * cosh + side * lepton[3] * math.sqrt(cosh * cosh - 1))


@_compiled
def _place_starts(
    state: Array, l1: Array, mass1: float, l2: Array, mass2: float, met: Array
) -> None:
    met_x, met_y = met[0], met[1]
    reach = 25.0 + 0.3 * math.hypot(met_x, met_y)
    # Directions follow the event, so that the result does not depend on its azimuth.
    azimuth = math.atan2(l1[1], l1[0])
    for direction in range(_DIRECTIONS):
        angle = azimuth + 2 * math.pi * direction / _DIRECTIONS
        x, y = met_x / 2 + reach * math.cos(angle), met_y / 2 + reach * math.sin(angle)
        for sides in range(4):
            i = 4 * direction + sides
            state[0, i], state[1, i], state[4, i] = x, y, _FIRST_DAMPING
            state[2, i] = _start_pz(l1, mass1, x, y, 2.0 * (sides % 2) - 1)
            state[3, i] = _start_pz(l2, mass2, met_x - x, met_y - y, 2.0 * (sides // 2) - 1)


@_compiled
def _move_best_first(state: Array, count: int) -> None:
    for place in range(count):
        for i in range(place + 1, _STARTS):
            if state[5, i] < state[5, place]:
                for row in range(6):
                    state[row, place], state[row, i] = state[row, i], state[row, place]


def least_chi2(masses2: Array, peaks: Array, l1: Array, l2: Array, met: Array) -> Array:
    """Return each event's least Σ (m² − peak²)² / σ⁴ over four masses.

    `masses2` is (events, 10, 4): each m² as coefficients of 1, of either neutrino's
    (px, py, pz, E), and of the neutrinos' Minkowski product. `peaks` holds four (peak, σ).
    The last two masses are those of each lepton with its neutrino.
    """
    # Compiled in as constants, the two counts spoil the vectorisation and halve the speed.
    return _search(masses2, peaks, l1, l2, met, _STARTS, _FINALISTS)


@_compiled
def _search(
    masses2: Array, peaks: Array, l1: Array, l2: Array, met: Array, starts: int, finalists: int
) -> Array:
    chi2 = np.empty(len(met))
    state = np.empty((6, _STARTS))
    rough, exact = np.empty((10, 4)), np.empty((10, 4))
    for e in range(len(met)):
        for k in range(4):
            peak, sigma = peaks[k, 0], peaks[k, 1]
            for term in range(10):
                coefficient = masses2[e, term, k] - (peak * peak if term == 0 else 0.0)
                # Unequal σ make narrow curved valleys. The first steps weigh all masses alike.
                rough[term, k] = coefficient / (0.3 * peak)
                exact[term, k] = coefficient / (sigma * sigma)
        _place_starts(state, l1[e], peaks[2, 0], l2[e], peaks[3, 0], met[e])
        _descend(rough, met[e], state, starts, _ROUGH_STEPS)
        _descend(exact, met[e], state, starts, _STEPS)
        _move_best_first(state, finalists)
        _descend(exact, met[e], state, finalists, _FINAL_STEPS)
        _move_best_first(state, finalists)
        chi2[e] = state[5, 0]
    return chi2
