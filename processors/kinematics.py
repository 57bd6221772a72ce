"""Four-vector arithmetic on columns, in float64."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Particles:
    pt: Array
    eta: Array
    phi: Array
    #: Negative where m² < 0, as in ROOT and coffea.
    mass: Array

    @cached_property
    def p4(self) -> Array:
        """(N, 4): px, py, pz and E."""
        pz = self.pt * np.sinh(self.eta)
        energy = np.sqrt(np.maximum(self.pt**2 + pz**2 + self.mass * np.abs(self.mass), 0))
        return np.column_stack([self.pt * np.cos(self.phi), self.pt * np.sin(self.phi), pz, energy])

    def __getitem__(self, rows: NDArray[np.integer | np.bool_]) -> Particles:
        return Particles(self.pt[rows], self.eta[rows], self.phi[rows], self.mass[rows])

    def scaled(self, factor: float) -> Particles:
        return Particles(self.pt * factor, self.eta, self.phi, self.mass * factor)

    def delta_r(self, other: Particles) -> Array:
        return np.hypot(self.eta - other.eta, delta_phi(self.phi, other.phi))


def delta_phi(a: Array, b: Array) -> Array:
    return np.abs((a - b + np.pi) % (2 * np.pi) - np.pi)


def mass(p4: Array) -> Array:
    squared = p4[:, 3] ** 2 - p4[:, 0] ** 2 - p4[:, 1] ** 2 - p4[:, 2] ** 2
    return np.copysign(np.sqrt(np.abs(squared)), squared)


def transverse(momentum: Array) -> Array:
    return np.hypot(momentum[:, 0], momentum[:, 1])


def azimuth(momentum: Array) -> Array:
    return np.arctan2(momentum[:, 1], momentum[:, 0])


def rapidity(p4: Array) -> Array:
    """A system with m² < 0 counts as massless."""
    return np.arcsinh(p4[:, 2] / _nonzero(np.hypot(transverse(p4), np.maximum(mass(p4), 0))))


def with_axis_of(p4: Array) -> Particles:
    pt = transverse(p4)
    return Particles(pt, np.arcsinh(p4[:, 2] / _nonzero(pt)), azimuth(p4), mass(p4))


def ratio(a: Array, b: Array) -> Array:
    return a / _nonzero(b)


def _nonzero(gev: Array) -> Array:
    """Two momenta can cancel exactly, if the cuts let them be back to back."""
    return np.maximum(gev, 1e-3)
