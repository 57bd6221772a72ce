"""What a fit needs to know of the expected counts, whichever format they were read from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Floats, Indices, Mask
from .arrow import Arrow, Jacobian, Layout

#: An even part of this size beside the odd one needs a 5σ residual to make a second minimum.
_SYMMETRIC = 0.1


@dataclass(frozen=True)
class Bent:
    """The nuisances whose up and down variations are not mirror images."""

    parameters: Indices


def is_bent(odd: Floats, even: Floats) -> Mask:
    """Whether variations with these odd and even parts can give a fit a second minimum."""
    return np.abs(even) > _SYMMETRIC * (np.abs(odd) + 1e-9)


class Expansion(Protocol):
    """The expected counts at one value of the parameters."""

    counts: Floats

    def derivatives(self, weights: Floats) -> tuple[Jacobian, Arrow]:
        """Return the Jacobian, and the sum over bins of weight × Hessian."""

    def bends(self) -> Floats:
        """(bins, bent parameters): (up + down)/2 − nominal, with the others as they are here."""


class Expectation(Protocol):
    """The expected counts of all bins, as a function of the parameters."""

    @property
    def layout(self) -> Layout: ...

    @property
    def bent(self) -> Bent: ...

    def __call__(self, parameters: Floats) -> Floats: ...

    def expand(self, parameters: Floats) -> Expansion: ...

    def by_sample(self, parameters: Floats) -> dict[tuple[str, str], Floats]:
        """The counts of each (channel, sample) in the bins of that channel."""
