"""pyhf's default interpolations between ±1σ variations, with two derivatives in α.

Each call returns an array whose rows are the value, the slope and the curvature.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Floats

_POWERS = np.arange(7)
#: Turns the coefficients of a polynomial into those of its derivative.
_DERIVATIVE = np.diag(_POWERS[1:].astype(float), k=1)
_DERIVATIVES = np.stack([np.eye(7), _DERIVATIVE, _DERIVATIVE @ _DERIVATIVE])
_SMOOTH_ABS = _DERIVATIVES @ (np.array([0, 0, 15, 0, -10, 0, 3]) / 8)


def _powers(alpha: Floats) -> Floats:
    powers = np.empty((len(_POWERS), len(alpha)))
    powers[0], powers[1] = 1, alpha
    np.multiply(alpha, alpha, out=powers[2])
    np.multiply(powers[1:3], powers[2], out=powers[3:5])
    np.multiply(powers[1:3], powers[4], out=powers[5:7])
    return powers


#: From its coefficients: a polynomial at 0, and with two derivatives at 1 and at −1.
_CONDITIONS = np.vstack([0.0**_POWERS, *(side**_POWERS @ _DERIVATIVES for side in (1.0, -1.0))])


def _exponential(log_base: Floats, alpha: Floats | float) -> Floats:
    value = np.exp(log_base * alpha)
    return np.array([value, value * log_base, value * log_base**2])


class NormInterpolation:
    """Code 4, for normsys: exponential beyond ±1, and a matching sixth-order polynomial within."""

    def __init__(self, up: Floats, down: Floats) -> None:
        self.sides = up, down
        self._log_up, self._log_down = np.log(up), -np.log(down)
        targets = np.vstack(
            [np.ones_like(up), _exponential(self._log_up, 1), _exponential(self._log_down, -1)]
        )
        self._coefficients = _DERIVATIVES @ np.linalg.solve(_CONDITIONS, targets)

    def __call__(self, alpha: Floats) -> Floats:
        inside = np.einsum("dpn,pn->dn", self._coefficients, _powers(alpha))
        if (within := np.abs(alpha) < 1).all():
            return inside
        outside = _exponential(np.where(alpha > 0, self._log_up, self._log_down), alpha)
        return np.where(within, inside, outside)

    def many(self, alphas: Floats) -> Floats:
        """Interpolate at (factors, points)."""
        powers = _powers(alphas.ravel()).reshape(len(_POWERS), *alphas.shape)
        values = (self._coefficients.transpose(2, 0, 1) @ powers.swapaxes(0, 1)).swapaxes(0, 1)
        factor, point = np.nonzero(np.abs(alphas) >= 1)
        alpha = alphas[factor, point]
        log_base = np.where(alpha > 0, self._log_up[factor], self._log_down[factor])
        values[:, factor, point] = _exponential(log_base, alpha)
        return values


def smooth_abs(alpha: Floats) -> Floats:
    """|α|, rounded off within ±1.

    Code 4p, for histosys, adds α (up − down)/2 + smooth_abs(α) (up + down − 2 nominal)/2.
    """
    # At ±1 the polynomial has the slope and the curvature of |α|.
    within = np.minimum(np.maximum(alpha, -1), 1)
    values = (_SMOOTH_ABS @ _powers(within.ravel())).reshape(3, *alpha.shape)
    values[0] += np.abs(alpha - within)
    return values
