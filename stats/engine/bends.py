"""Where else a fit may have a minimum, when variations are one-sided or very asymmetric.

As such a nuisance α passes 0, the expected counts turn a corner, and either side of it may fit the
data. Near one minimum, the counts are taken as linear in all parameters apart from these corners.
The other parameters can then be profiled out exactly. What is left is so cheap that it is
minimised from many choices of sides at once, and only its low minima need a real fit.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..arrays import Floats, Indices, Mask
from .arrow import Solver
from .interpolation import smooth_abs
from .likelihood import Evaluation, Likelihood

#: Of `smooth_abs`: the highest, at 0, and the lowest, at ±`_OVERSHOOT`.
_CURVATURES = np.array([[3.75], [-1.25]])
_OVERSHOOT = 0.8
#: Between two minima that compete, residuals may differ by this many standard deviations.
_RESIDUAL_CHANGE = 2.0
#: Up to this many corners, every choice of sides is tried.
_EXHAUSTIVE = 6
#: More corners than this are searched in groups, since the work grows with the fourth power.
_GROUP = 24
_ITERATIONS = 8
#: A descent that gains less in a step has ended.
_SETTLED = 1e-3
_STEP_LENGTHS = np.array([1, 0.4, 0.1, 0])
#: The estimate is rough, so a minimum that seems this much higher is still fitted.
_MARGIN = 3.0
_MAX_STARTS = 10
#: In standard deviations: two minima that are closer are the same.
_SAME = 0.3


@dataclass(frozen=True)
class _Estimate:
    """The profiled −ln L, above its value at `alpha`, as a function of the bent nuisances alone."""

    alpha: Floats
    #: The gradient and the Hessian in the `_turns`.
    slope: Floats
    curvature: Floats
    #: How far each turn moves the best α, and how tightly the α are held there.
    pull: Floats
    precision: Floats

    @cached_property
    def _tangent(self) -> Floats:
        return smooth_abs(self.alpha)[:2]

    def _turns(self, alphas: Floats) -> Floats:
        """What `smooth_abs` adds to its tangent at `alpha`, with two derivatives."""
        turns = smooth_abs(alphas.ravel()).reshape(3, *alphas.shape)
        value, slope = self._tangent
        turns[0] -= value + slope * (alphas - self.alpha)
        turns[1] -= slope
        return turns

    def offsets(self, alphas: Floats) -> tuple[Floats, Floats]:
        """The turns with their derivatives, and how far the α are from their best values then."""
        turns = self._turns(alphas)
        return turns, alphas - self.alpha - turns[0] @ self.pull.T

    def __call__(self, alphas: Floats) -> Floats:
        (turn, *_), offset = self.offsets(alphas)
        terms = (
            turn * (self.slope + turn @ self.curvature / 2) + offset @ self.precision * offset / 2
        )
        return terms.sum(axis=-1)

    def descend(self, alphas: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """One Gauss–Newton step from each row, and the heights after it."""
        (turn, rate, bend), offset = self.offsets(alphas)
        force, identity = offset @ self.precision, np.eye(len(self.alpha))
        by_turn = self.slope + turn @ self.curvature - force @ self.pull
        moves = identity - self.pull * rate[:, None]
        hessian = moves.swapaxes(1, 2) @ self.precision @ moves
        hessian += self.curvature * rate[:, None] * rate[:, :, None]
        hessian += identity * (np.maximum(by_turn * bend, 0) + 1e-6)[:, None]
        step = np.linalg.solve(hessian, -(force + by_turn * rate)[..., None])[..., 0]
        trials = np.clip(alphas + _STEP_LENGTHS[:, None, None] * step, lower, upper)
        heights = self(trials)
        return trials[heights.argmin(axis=0), np.arange(len(alphas))], heights.min(axis=0)

    def other_minima(self, lower: Floats, upper: Floats, same: Floats) -> list[Floats]:
        """The low ones, lowest first. They differ from each other by `same` in some α."""
        alphas = _starting_points(self.alpha)
        heights, active = np.full(len(alphas), np.inf), np.arange(len(alphas))
        for _ in range(_ITERATIONS):
            before = heights[active]
            alphas[active], heights[active] = self.descend(alphas[active], lower, upper)
            away = (np.abs(alphas[active] - self.alpha) > same).any(axis=1)
            if not len(active := active[away & (heights[active] < before - _SETTLED)]):
                break
        left = alphas[np.argsort(heights)[: np.sum(heights < _MARGIN)]]
        found = [self.alpha]
        while len(found) <= _MAX_STARTS:
            if not len(left := left[(np.abs(left - found[-1]) > same).any(axis=1)]):
                break
            found.append(left[0])
        return found[1:]


@cache
def _sides(size: int) -> Floats:
    if size <= _EXHAUSTIVE:
        return np.array(list(itertools.product((-1.0, 1.0), repeat=size)))
    return np.random.default_rng(0).choice([-1.0, 1.0], (2**_EXHAUSTIVE, size))


def _starting_points(alpha: Floats) -> Floats:
    """Each α alone in another stretch of its curve, and then all α on chosen sides."""
    size, side = len(alpha), np.where(alpha > 0, 1.0, -1.0)
    # `smooth_abs` overshoots before it straightens, which can part two minima on one side.
    same_side = side * np.where(np.abs(alpha) < _OVERSHOOT, 2 * _OVERSHOOT, _OVERSHOOT / 2)
    alone = [np.where(np.eye(size, dtype=bool), moved, alpha) for moved in (-side, same_side)]
    return np.vstack([*alone, _sides(size)])


def rival_starts(likelihood: Likelihood, minimum: Evaluation, free: Mask) -> list[Floats]:
    """Points near the other minima that may be lower than this one."""
    bent: Indices = likelihood.rates.bent.parameters
    if not free[bent].any():
        return []
    bends, bent = minimum.expansion.bends()[:, free[bent]], bent[free[bent]]
    information = minimum.derivatives.sparse_information
    weighted = bends * minimum.curvatures[:, None]
    overlap = minimum.derivatives.sparse_jacobian.transposed_times(weighted)
    forces = np.zeros_like(overlap)
    forces[bent, np.arange(len(bent))] = 1
    diagonal = information.diagonal() + 1e-12
    solver = Solver(information.plus_diagonal(1e-9 * diagonal), free, np.sqrt(diagonal))
    # How all parameters follow a force on each α, and each turn.
    covariance, response = np.hsplit(solver(np.hstack([forces, -overlap])), 2)
    slope, curvature = minimum.slopes @ bends, bends.T @ weighted + overlap.T @ response

    # A corner that cannot outweigh the curvature of its constraint makes no second minimum.
    visible = curvature.diagonal() + response[bent].diagonal() ** 2 / covariance[bent].diagonal()
    change = _RESIDUAL_CHANGE * np.sqrt(np.abs(visible))
    worst = np.max(np.abs(_CURVATURES) * change - _CURVATURES * slope, axis=0)
    sharp = np.flatnonzero(worst > likelihood.precision[bent])
    if len(sharp) > _GROUP:
        sharp = sharp[np.argsort(-worst[sharp])]

    starts = []
    for first in range(0, len(sharp), _GROUP):
        group = sharp[first : first + _GROUP]
        own, follow, turned = bent[group], covariance[:, group], response[:, group]
        precision = np.linalg.pinv(follow[own], hermitian=True).astype(float)
        estimate = _Estimate(
            minimum.parameters[own],
            slope[group],
            curvature[group][:, group],
            turned[own],
            precision,
        )
        same = _SAME * np.sqrt(follow[own].diagonal())
        for alpha in estimate.other_minima(likelihood.lower[own], likelihood.upper[own], same):
            (turn, *_), offset = estimate.offsets(alpha)
            start = minimum.parameters + turned @ turn + follow @ (precision @ offset)
            starts.append(np.clip(start, likelihood.lower, likelihood.upper))
    return starts
