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


def from_cartesian(p4: Array) -> Particles:
    x, y, z, energy = p4.T
    # Two momenta can cancel exactly, if the cuts let them be back to back.
    pt, squared = np.hypot(x, y), energy**2 - x**2 - y**2 - z**2
    eta = np.arcsinh(z / np.maximum(pt, 1e-3))
    return Particles(pt, eta, np.arctan2(y, x), np.copysign(np.sqrt(np.abs(squared)), squared))
