"""Event variables that are minima over two invisible momenta: mT2, Topness and Higgsness.

Four-vectors are (N, 4) arrays of (px, py, pz, E) and MET is (N, 2), all in GeV.
"""

from __future__ import annotations

import math

import numpy as np

from ....common.compiling import compiled
from ....common.lanes import WIDTH, Lanes, filled, if_less, load, sqrt, store
from .neutrino_fit import (
    SOLVED,
    Array,
    Four,
    fill_lanes,
    four_rows,
    least_chi2,
    minkowski,
    positive,
)

#: (mass, σ) in GeV, for the variables of Kim et al., arXiv:1807.11498.
TOP = (173.0, 5.0)
W_BOSON = (80.4, 5.0)
OFF_SHELL_W = (30.0, 5.0)
HIGGS = (125.0, 2.0)
NEUTRINO_PAIR = (37.0, 10.0)

_ELLIPSE_CUTS = 220


def mt2(visible_a: Array, visible_b: Array, met: Array, invisible_mass: float) -> Array:
    """Return the stransverse mass in GeV. A visible system with m² < 0 counts as massless."""
    visible_a, visible_b, met = _checked(visible_a, visible_b, met=met)
    return _mt2(np.hstack([visible_a, visible_b, met]), float(invisible_mass) ** 2)


def topness(b1: Array, b2: Array, l1: Array, l2: Array, met: Array) -> Array:
    """Return the χ² of the dileptonic tt̄ hypothesis, for the better b–ℓ pairing.

    It is zero, up to rounding, whenever the four constraints can all be met: add a floor before
    taking its logarithm.
    """
    b1, b2, l1, l2, met = _checked(b1, b2, l1, l2, met=met)
    masses = [TOP, TOP, W_BOSON, W_BOSON]
    pairings = [b1 + l1, b2 + l2, l1, l2], [b2 + l1, b1 + l2, l1, l2]
    return _better_of(*pairings, met, np.array(masses), joint=False)


def higgsness(l1: Array, l2: Array, met: Array) -> Array:
    """Return the χ² of the h → WW* → ℓνℓν hypothesis, for the better choice of on-shell W.

    Like `topness`, it can be zero.
    """
    l1, l2, met = _checked(l1, l2, met=met)
    masses = [HIGGS, NEUTRINO_PAIR, W_BOSON, OFF_SHELL_W]
    pairs = l1 + l2, np.zeros_like(l1)
    return _better_of([*pairs, l1, l2], [*pairs, l2, l1], met, np.array(masses), joint=True)


def _better_of(
    one: list[Array], other: list[Array], met: Array, masses: Array, *, joint: bool
) -> Array:
    """Return the lesser χ² of two assignments. An event that one solves needs no other."""
    chi2 = least_chi2(one, met, masses, joint=joint)
    left = np.flatnonzero(chi2 >= SOLVED)
    second = least_chi2([p.take(left, axis=0) for p in other], met[left], masses, joint=joint)
    chi2[left] = np.minimum(chi2[left], second)
    return chi2


def _checked(*vectors: Array, met: Array) -> list[Array]:
    # The kernels check no bounds, and a NaN would lose every comparison without a word.
    arrays = [np.ascontiguousarray(array, dtype=np.float64) for array in (*vectors, met)]
    shapes = [array.shape for array in arrays]
    if shapes != [(len(met), 4)] * len(vectors) + [(len(met), 2)]:
        raise ValueError(f"expected (N, 4) four-vectors and (N, 2) MET, got {shapes}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("momenta must be finite")
    return arrays


@compiled(error_model="numpy", forceinline=True)
def _transverse(events: Array, row: int) -> Four:
    """Return (px, py, E_T, m²) of the four-vector that starts in this row."""
    p = four_rows(events, row)
    mass2 = positive(minkowski(p, p))
    return p[0], p[1], sqrt(mass2 + p[0] * p[0] + p[1] * p[1]), mass2


@compiled(error_model="numpy", forceinline=True)
def _mt_squared(visible: Four, x: Lanes, y: Lanes, mass2: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return mT² with an invisible particle at (x, y), and the direction of its gradient."""
    px, py, et, visible_mass2 = visible
    energy = sqrt(mass2 + x * x + y * y)
    value = visible_mass2 + mass2 + 2.0 * (et * energy - px * x - py * y)
    energy = if_less(0.0, energy, energy, 1.0)  # at rest, the gradient is −p
    return value, et * x - px * energy, et * y - py * energy


@compiled(error_model="numpy")
def _least_larger_mt_squared(events: Array, mass2: float) -> Lanes:
    # The larger of the two mT² is convex in the split of the MET, so the ellipsoid method finds
    # its global minimum, kinks and massless limits included. The ellipse is the image of the
    # unit disc under the matrix m, centred on (x, y).
    a, b = _transverse(events, 0), _transverse(events, 4)
    met_x, met_y = load(events, 8), load(events, 9)
    x, y = 0.5 * met_x, 0.5 * met_y
    m00 = m11 = 1e3 * (a[2] + b[2] + sqrt(met_x * met_x + met_y * met_y) + math.sqrt(mass2))
    m01 = m10 = filled(0.0)
    least = filled(math.inf)
    for _ in range(_ELLIPSE_CUTS):
        value, gx, gy = _mt_squared(a, x, y, mass2)
        other, hx, hy = _mt_squared(b, met_x - x, met_y - y, mass2)
        gx, gy = if_less(value, other, 0.0 - hx, gx), if_less(value, other, 0.0 - hy, gy)
        value = if_less(value, other, other, value)
        least = if_less(value, least, value, least)
        u, v = m00 * gx + m10 * gy, m01 * gx + m11 * gy
        # Without a gradient this is the minimum. The lane turns to NaN, and keeps its `least`.
        over_norm = 1.0 / sqrt(u * u + v * v)
        u, v = u * over_norm, v * over_norm
        dx, dy = m00 * u + m01 * v, m10 * u + m11 * v
        x, y = x - dx * (1 / 3), y - dy * (1 / 3)
        across = math.sqrt(4 / 3)
        along = 2 / 3 - across
        m00, m01 = across * m00 + along * dx * u, across * m01 + along * dx * v
        m10, m11 = across * m10 + along * dy * u, across * m11 + along * dy * v
    return least


@compiled(error_model="numpy")
def _mt2(table: Array, mass2: float) -> Array:
    """Return mT2 for each row of two four-vectors and the MET."""
    rows, events = np.arange(len(table)), np.empty((table.shape[1], WIDTH))
    result = np.empty((len(table) // WIDTH + 1, WIDTH))
    for first in range(0, len(table), WIDTH):
        fill_lanes(events, table, rows[first:])
        store(result, first // WIDTH, sqrt(positive(_least_larger_mt_squared(events, mass2))))
    return result.ravel()[: len(table)]
