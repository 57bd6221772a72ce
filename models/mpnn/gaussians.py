"""The Gaussians of Eq. 8, which turn an edge's ΔR into the numbers that the layers read."""

from __future__ import annotations

import math

import torch
from torch import Tensor

BASES = 21
BASIS_RANGE = 5.0
BASIS_SIGMA = 0.25

#: Far tails of the Gaussians are raised to 2⁻⁴⁰, because subnormal numbers are slow.
_LEAST_EXPONENT = -40.0


def gaussians(delta_r: Tensor) -> Tensor:
    """Replace the last axis, of length 1, by one with the value of each Gaussian."""
    centres = torch.linspace(0, BASIS_RANGE, BASES, dtype=delta_r.dtype, device=delta_r.device)
    exponents = (delta_r - centres).square_().mul_(-math.log2(math.e) / 2 / BASIS_SIGMA**2)
    return exponents.clamp_(min=_LEAST_EXPONENT).exp2_()
