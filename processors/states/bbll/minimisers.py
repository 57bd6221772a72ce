"""Event variables that are minima over two invisible momenta: mT2, Topness and Higgsness.

Four-vectors are (N, 4) arrays of (px, py, pz, E) and MET is (N, 2), all in GeV.
"""

from __future__ import annotations

import math

import numpy as np

from ....common.compiling import compiled
from .neutrino_fit import Array, least_chi2

#: (mass, σ) in GeV, for the variables of Kim et al., arXiv:1807.11498.
TOP = (173.0, 5.0)
W_BOSON = (80.4, 5.0)
OFF_SHELL_W = (30.0, 5.0)
HIGGS = (125.0, 2.0)
NEUTRINO_PAIR = (37.0, 10.0)

_METRIC = np.array([-1.0, -1.0, -1.0, 1.0])
_ELLIPSE_CUTS = 220


def mt2(visible_a: Array, visible_b: Array, met: Array, invisible_mass: float) -> Array:
    """Return the stransverse mass in GeV. A visible system with m² < 0 counts as massless."""
    visible_a, visible_b, met = _checked(visible_a, visible_b, met=met)
    return _mt2(_transverse(visible_a), _transverse(visible_b), met, float(invisible_mass) ** 2)


def topness(b1: Array, b2: Array, l1: Array, l2: Array, met: Array) -> Array:
    """Return the χ² of the dileptonic tt̄ hypothesis, for the better b–ℓ pairing.

    It is zero, up to rounding, whenever the four constraints can all be met: add a floor before
    taking its logarithm.
    """
    b1, b2, l1, l2, met = _checked(b1, b2, l1, l2, met=met)

    def fit(with_l1: Array, with_l2: Array) -> Array:
        masses2 = [
            _mass_squared(with_l1 + l1, first=True),
            _mass_squared(with_l2 + l2, second=True),
            _mass_squared(l1, first=True),
            _mass_squared(l2, second=True),
        ]
        peaks = np.array([TOP, TOP, W_BOSON, W_BOSON])
        return least_chi2(np.stack(masses2, axis=2), peaks, l1, l2, met)

    return np.minimum(fit(b1, b2), fit(b2, b1))


def higgsness(l1: Array, l2: Array, met: Array) -> Array:
    """Return the χ² of the h → WW* → ℓνℓν hypothesis, for the better choice of on-shell W.

    Like `topness`, it can be zero.
    """
    l1, l2, met = _checked(l1, l2, met=met)

    def fit(on_shell: Array, off_shell: Array) -> Array:
        masses2 = [
            _mass_squared(l1 + l2, first=True, second=True),
            _mass_squared(np.zeros_like(l1), first=True, second=True),
            _mass_squared(on_shell, first=True),
            _mass_squared(off_shell, second=True),
        ]
        peaks = np.array([HIGGS, NEUTRINO_PAIR, W_BOSON, OFF_SHELL_W])
        return least_chi2(np.stack(masses2, axis=2), peaks, on_shell, off_shell, met)

    return np.minimum(fit(l1, l2), fit(l2, l1))


def _checked(*vectors: Array, met: Array) -> list[Array]:
    # The kernels check no bounds, and a NaN would lose every comparison without a word.
    arrays = [np.ascontiguousarray(array, dtype=np.float64) for array in (*vectors, met)]
    shapes = [array.shape for array in arrays]
    if shapes != [(len(met), 4)] * len(vectors) + [(len(met), 2)]:
        raise ValueError(f"expected (N, 4) four-vectors and (N, 2) MET, got {shapes}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("momenta must be finite")
    return arrays


def _mass_squared(visible: Array, *, first: bool = False, second: bool = False) -> Array:
    """Expand (visible + the chosen neutrinos)² as `least_chi2` expects."""
    cross_term = 2 * visible * _METRIC
    columns = [
        visible**2 @ _METRIC,
        cross_term * first,
        cross_term * second,
        np.full(len(visible), 2.0 * (first and second)),
    ]
    return np.column_stack(columns)


def _transverse(visible: Array) -> Array:
    """Return (px, py, E_T, m²)."""
    mass2 = np.maximum(visible**2 @ _METRIC, 0)
    px, py = visible[:, 0], visible[:, 1]
    return np.column_stack([px, py, np.sqrt(mass2 + px**2 + py**2), mass2])


@compiled(error_model="numpy", forceinline=True)
def _mt_squared(visible: Array, x: float, y: float, mass2: float) -> tuple[float, float, float]:
    """Return mT² with an invisible particle at (x, y), and the direction of its gradient."""
    px, py, et = visible[0], visible[1], visible[2]
    energy = math.sqrt(mass2 + x * x + y * y)
    value = visible[3] + mass2 + 2 * (et * energy - px * x - py * y)
    if energy == 0:
        return value, -px, -py
    return value, et * x - px * energy, et * y - py * energy


@compiled(error_model="numpy")
def _mt2(a: Array, b: Array, met: Array, mass2: float) -> Array:
    # The larger of the two mT² is convex in the split of the MET, so the ellipsoid method finds
    # its global minimum, kinks and massless limits included. The ellipse is the image of the
    # unit disc under the matrix m, centred on (x, y).
    result = np.empty(len(met))
    for e in range(len(met)):
        met_x, met_y = met[e, 0], met[e, 1]
        x, y = met_x / 2, met_y / 2
        m00 = m11 = 1e3 * (a[e, 2] + b[e, 2] + math.hypot(met_x, met_y) + math.sqrt(mass2))
        m01 = m10 = 0.0
        least = math.inf
        for _ in range(_ELLIPSE_CUTS):
            value, gx, gy = _mt_squared(a[e], x, y, mass2)
            other, hx, hy = _mt_squared(b[e], met_x - x, met_y - y, mass2)
            if other > value:
                value, gx, gy = other, -hx, -hy
            least = min(least, value)
            u, v = m00 * gx + m10 * gy, m01 * gx + m11 * gy
            norm = math.sqrt(u * u + v * v)
            if norm == 0:
                break
            u, v = u / norm, v / norm
            dx, dy = m00 * u + m01 * v, m10 * u + m11 * v
            x, y = x - dx / 3, y - dy / 3
            across = math.sqrt(4 / 3)
            along = 2 / 3 - across
            m00, m01 = across * m00 + along * dx * u, across * m01 + along * dx * v
            m10, m11 = across * m10 + along * dy * u, across * m11 + along * dy * v
        result[e] = math.sqrt(max(least, 0.0))
    return result
