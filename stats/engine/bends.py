"""Where else a fit may have a minimum, when variations are one-sided or very asymmetric.

As such a nuisance α passes 0, the expected counts turn a corner, and either side of it may fit the
data. Near one minimum, the counts are taken as linear in all parameters apart from these corners.
The other parameters can then be profiled out exactly. What is left is so cheap that it is
minimised from many choices of sides at once, and only its low minima need a real fit.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import Floats, Indices, Mask
from .arrow import Solver
from .interpolation import smooth_abs
from .likelihood import Evaluation, Likelihood

#: Of `smooth_abs`: the highest, at 0, and the lowest, at ±`_OVERSHOOT`.
_CURVATURES = (3.75, -1.25)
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
_STEP_LENGTHS = np.array([1, 0.4, 0.1])[:, None, None]
#: The estimate is rough, so a minimum that seems this much higher is still fitted.
_MARGIN = 3.0
_MAX_STARTS = 10
#: In standard deviations: two minima that are closer are the same.
_SAME = 0.3
#: The matrices of the descents that run together have about this many entries, to fit in a cache.
_AT_ONCE = 2**16
#: LAPACK solves fewer than this sooner, one by one, than NumPy does all together.
_FEW_SYSTEMS = 50


@dataclass(frozen=True)
class Minima:
    """What the corners do near some minima, of one fit or of many. The first axis counts them."""

    parameters: Floats
    #: The bent nuisances that are free. The last axis of all else counts them.
    bent: Indices
    #: The gradient and the Hessian of the profiled −ln L in their `_turns`.
    slope: Floats
    curvature: Floats
    #: How all parameters follow a force on each α, and each turn.
    covariance: Floats
    response: Floats


def _turns(alphas: Floats, moves: Floats, tangent: Floats) -> Floats:
    """Return what `smooth_abs` adds to its tangent before these moves, with two derivatives."""
    turns = smooth_abs(alphas)
    turns[0] -= tangent[0] + tangent[1] * moves
    turns[1] -= tangent[1]
    return turns


def _solve(system: Floats) -> Floats:
    """Solve (size, size + 1, systems): positive matrices, each with its right-hand side."""
    size = len(system)
    if system.shape[2] < _FEW_SYSTEMS:
        by_system = system.transpose(2, 0, 1)
        return np.linalg.solve(by_system[..., :size], by_system[..., size:])[..., 0].T.astype(float)
    for row in range(size - 1):
        ratios = system[row + 1 :, row] / system[row, row]
        system[row + 1 :, row + 1 :] -= ratios[:, None] * system[row, row + 1 :]
    solution = system[:, size]
    for row in reversed(range(size)):
        solution[row] /= system[row, row]
        solution[:row] -= system[:row, row] * solution[row]
    return solution


@dataclass(frozen=True)
class _Estimates:
    """The profiled −ln L, above its value at `alpha`, as a function of some bent nuisances alone.

    It is quadratic in their moves and their turns. The last axis counts the estimates.
    """

    alpha: Floats
    #: The value and the slope of `smooth_abs` there.
    tangent: Floats
    lower: Floats
    upper: Floats
    #: Two minima differ by this much in some α.
    same: Floats
    #: The gradient in the turns, and the Hessian in the moves and then the turns.
    slope: Floats
    curvature: Floats

    def __getitem__(self, chosen: Indices) -> _Estimates:
        if self.alpha.shape[1] == 1:  # which stands for any number of its copies
            return self
        return _Estimates(*(part.take(chosen, axis=-1) for part in vars(self).values()))

    def _at(self, alphas: Floats) -> Floats:
        """Stack the α, the gradients in moves and turns, two derivatives of turns, and heights."""
        moves = alphas - self.alpha
        turn, rate, bend = _turns(alphas, moves, self.tangent)
        both = np.concatenate([moves, turn], axis=-2)
        gradient = np.einsum("ijr,...jr->...ir", self.curvature, both)
        height = np.einsum("...ir,...ir->...r", gradient, both) / 2 + (self.slope * turn).sum(-2)
        return np.concatenate([alphas, gradient, rate, bend, height[..., None, :]], axis=-2)

    def _descend(self, state: Floats) -> Floats:
        """Take one Gauss–Newton step from each column of what `_at` gave."""
        size = len(self.alpha)
        alphas, force, by_turn, rate, bend = state[:-1].reshape(5, size, -1)
        by_turn = by_turn + self.slope
        rows = self.curvature[:size] + self.curvature[size:] * rate[:, None]
        system = np.empty((size, size + 1, state.shape[1]))
        np.add(rows[:, :size], rows[:, size:] * rate, out=system[:, :size])
        system.reshape(size * (size + 1), -1)[:: size + 2] += np.maximum(by_turn * bend, 0) + 1e-6
        system[:, size] = -force - by_turn * rate
        trials = alphas + _STEP_LENGTHS * _solve(system)
        for trial in self._at(np.minimum(np.maximum(trials, self.lower), self.upper)):
            state = np.where(trial[-1] < state[-1], trial, state)
        return state

    def _ends(self) -> tuple[Floats, Floats]:
        """(α, estimates, starts) and (estimates, starts): where the descents end, and how high."""
        starts = _starting_points(self.alpha)
        size, count, each = starts.shape
        owner, active = np.arange(count).repeat(each), np.arange(count * each)
        ends, heights = starts.reshape(size, -1), np.full(len(active), np.inf)
        own = self[owner]
        state = own._at(ends)
        for _ in range(_ITERATIONS):
            state = own._descend(state)
            away = (np.abs(state[:size] - own.alpha) > own.same).any(axis=0)
            going = np.flatnonzero(away & (state[-1] < heights[active] - _SETTLED))
            ends[:, active], heights[active] = state[:size], state[-1]
            if not len(active := active[going]):
                break
            own, state = self[owner[active]], state.take(going, axis=1)
        return ends.reshape(starts.shape), heights.reshape(count, each)

    def other_minima(self) -> tuple[Indices, Floats]:
        """Return the low ones, lowest first: the estimate of each, and its α as a column."""
        size, count = self.alpha.shape
        at_once = max(_AT_ONCE // (size**2 * (2 * size + len(_sides(size)))), 1)
        parts = [
            self[own]._ends() for own in np.array_split(np.arange(count), -(-count // at_once))
        ]
        ends, heights = (np.concatenate(each, axis=-2) for each in zip(*parts, strict=True))
        owners, found, last = [], [], self.alpha
        for _ in range(_MAX_STARTS):
            is_new = (np.abs(ends - last[..., None]) > self.same[..., None]).any(axis=0)
            heights = np.where(is_new, heights, np.inf)
            last = ends[:, np.arange(count), heights.argmin(axis=1)]
            owners.append(np.flatnonzero(heights.min(axis=1) < _MARGIN))
            found.append(last[:, owners[-1]])
            if not len(owners[-1]):
                break
        return np.concatenate(owners), np.hstack(found)


@cache
def _sides(size: int) -> Floats:
    if size <= _EXHAUSTIVE:
        return np.array(list(itertools.product((-1.0, 1.0), repeat=size)))
    return np.random.default_rng(0).choice([-1.0, 1.0], (2**_EXHAUSTIVE, size))


def _starting_points(alpha: Floats) -> Floats:
    """(α, estimates, starts): each α alone in another stretch, then all α on chosen sides."""
    (size, count), alpha = alpha.shape, alpha[..., None]
    side, is_moved = np.where(alpha > 0, 1.0, -1.0), np.eye(size, dtype=bool)[:, None]
    # `smooth_abs` overshoots before it straightens, which can part two minima on one side.
    same_side = side * np.where(np.abs(alpha) < _OVERSHOOT, 2 * _OVERSHOOT, _OVERSHOOT / 2)
    alone = [np.where(is_moved, moved, alpha) for moved in (-side, same_side)]
    return np.dstack([*alone, _sides(size).T[:, None].repeat(count, axis=1)])


def _sharp_corners(likelihood: Likelihood, minima: Minima) -> list[Indices]:
    """Return (groups, 1 + corners) for each size of group: its minimum, and then its corners."""
    # A corner that cannot outweigh the curvature of its constraint makes no second minimum.
    own = slice(None), minima.bent, np.arange(len(minima.bent))
    visible = (
        minima.curvature.diagonal(0, 1, 2) + minima.response[own] ** 2 / minima.covariance[own]
    )
    change = _RESIDUAL_CHANGE * np.sqrt(np.abs(visible))
    worst = np.maximum(*(abs(each) * change - each * minima.slope for each in _CURVATURES))
    groups = defaultdict(list)
    for number, is_sharp in enumerate(worst > likelihood.precision[minima.bent]):
        sharp = is_sharp.nonzero()[0]
        if len(sharp) > _GROUP:
            sharp = sharp[np.argsort(-worst[number, sharp])]
        for first in range(0, len(sharp), _GROUP):
            group = sharp[first : first + _GROUP].tolist()
            groups[len(group)].append([number, *group])
    return [np.array(each) for each in groups.values()]


def _starts_in_groups(
    likelihood: Likelihood, minima: Minima, numbers: Indices, groups: Indices
) -> tuple[Indices, Floats]:
    """Search a group of corners at each of these minima."""
    each, own = numbers[:, None], minima.bent[groups]
    square = each[..., None], own[..., None], groups[:, None]
    covariance, pull = minima.covariance[square], minima.response[square]
    # `pull` is how far each turn moves the best α, and `precision` how tightly they are held there.
    precision = np.linalg.pinv(covariance, hermitian=True).astype(float)
    coupling = -precision @ pull
    in_turns = minima.curvature[each[..., None], groups[..., None], groups[:, None]]
    in_turns -= pull.swapaxes(1, 2) @ coupling
    rows = (precision, coupling), (coupling.swapaxes(1, 2), in_turns)
    curvature = np.concatenate([np.concatenate(row, axis=2) for row in rows], axis=1)
    alpha, same = minima.parameters[each, own], _SAME * np.sqrt(covariance.diagonal(0, 1, 2))
    bounds = likelihood.lower[own], likelihood.upper[own]
    tangent = smooth_abs(alpha)[:2]
    parts = alpha, tangent.transpose(1, 2, 0), *bounds, same, minima.slope[each, groups], curvature
    owners, found = _Estimates(*(np.ascontiguousarray(part.T) for part in parts)).other_minima()

    moves = found.T - alpha[owners]
    turn = _turns(found.T, moves, tangent[:, owners])[0]
    force = precision[owners] @ moves[..., None] + coupling[owners] @ turn[..., None]
    columns = each[owners], slice(None), groups[owners]
    change = minima.response[columns] * turn[..., None] + minima.covariance[columns] * force
    starts = minima.parameters[numbers[owners]] + change.sum(axis=1)
    return numbers[owners], np.clip(starts, likelihood.lower, likelihood.upper)


def starts_beyond(likelihood: Likelihood, minima: Minima) -> tuple[Indices, Floats]:
    """Return points near other minima that may be lower, each after the number of its own."""
    found = [(np.arange(0), minima.parameters[:0])] + [
        _starts_in_groups(likelihood, minima, groups[:, 0], groups[:, 1:])
        for groups in _sharp_corners(likelihood, minima)
    ]
    numbers, starts = zip(*found, strict=True)
    return np.concatenate(numbers), np.concatenate(starts)


def has_corners(likelihood: Likelihood) -> bool:
    """Say whether any nuisance that is not fixed is bent."""
    return not likelihood.fixed[likelihood.rates.bent.parameters].all()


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
    covariance, response = np.hsplit(solver(np.hstack([forces, -overlap])), 2)
    slope, curvature = minimum.slopes @ bends, bends.T @ weighted + overlap.T @ response
    parts = (part[None] for part in (slope, curvature, covariance, response))
    return list(starts_beyond(likelihood, Minima(minimum.parameters[None], bent, *parts))[1])
