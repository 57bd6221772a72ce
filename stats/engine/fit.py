"""Maximum-likelihood fits: Newton's method within bounds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from ..arrays import Floats, Mask
from ..errors import StatsError
from .arrow import Solver
from .bends import rival_starts
from .likelihood import Data, Derivatives, Evaluation, Likelihood

MAX_ITERATIONS = 300
_RETRIES = 4
_HALVINGS = 50
#: A fit has converged when a full step would lower −ln L by less than about this.
_TOLERANCE = 1e-10
#: With large counts, rounding can hide a gain of this size from the line search. Where −ln L is
#: smooth, such a step also lands on the minimum, and needs no check.
ROUNDING = 1e-6
#: Within this gain of a minimum, a Newton step shows where it lies.
_NEARLY_QUADRATIC = 1.0
#: If that is a known one to within this, in −ln L and in squared standard deviations, it is that.
_SAME_MINIMUM = 0.02
#: A start that expects no events where there are some is moved, to expect this share of them.
_RESCUED = 0.1
_BLAS = ThreadpoolController().select(user_api="blas")


@dataclass(frozen=True)
class Trend:
    """How a minimum moves with the parameter that was held."""

    #: Of the profiled −ln L.
    slope: float
    curvature: float
    #: The slopes of all parameters.
    drift: Floats


@dataclass(frozen=True)
class Fit:
    parameters: Floats
    nll: float
    #: The parameters at the other minima that were found.
    rivals: tuple[Floats, ...] = ()
    #: None unless a parameter was held, and −ln L is smooth and convex in the others.
    trend: Trend | None = None


@dataclass(frozen=True)
class _End:
    """Where one descent has ended."""

    #: The last point that was evaluated. `parameters` may be one tiny step further.
    point: Evaluation
    parameters: Floats
    nll: float
    converged: bool
    #: Of the Hessian, if −ln L is smooth and convex here.
    solver: Solver | None = None


class _Shortfall(Likelihood):
    """In place of −ln L, the squares of what the bins lack to be clear of the Poisson wall."""

    def bin_terms(self, counts: Floats, means: Floats) -> tuple[bool, float, Floats, Floats]:
        lack = np.minimum(means - _RESCUED * counts, 0) * (counts > 0)
        weights = 1e4 * (lack < 0) / np.maximum(counts, 1) ** 2
        return False, float(weights @ lack**2) / 2, weights * lack, weights


def one_thread() -> AbstractContextManager[object]:
    """The matrices are small, and on a busy machine BLAS threads spend their time waiting."""
    is_so = all(library.num_threads == 1 for library in _BLAS.lib_controllers)
    return nullcontext() if is_so else _BLAS.limit(limits=1)


def free_parameters(likelihood: Likelihood, hold: int | None) -> Mask:
    """Return those that a fit moves, while it holds this one."""
    free = ~likelihood.fixed & (likelihood.lower < likelihood.upper)
    if hold is not None:
        free[hold] = False
    return free


def fit(
    likelihood: Likelihood,
    data: Data,
    starts: Sequence[Floats],
    *,
    hold: int | None = None,
    search: bool = True,
    max_steps: int | None = None,
) -> Fit:
    """Search for the global minimum from `starts`. Parameter `hold` keeps its starting value.

    Without `search`, `starts` must already lie near every minimum that may be the lowest.
    If none converges, the fit is retried from scattered points, and then raises StatsError.
    """
    free = free_parameters(likelihood, hold)
    ends: list[_End] = []

    def descend(points: Iterable[Floats]) -> list[_End]:
        for start in points:
            ends.append(_minimise(likelihood, data, start, free, ends, max_steps))
        return _distinct_minima(ends)

    with one_thread():
        minima, retries = descend(starts), _retries(likelihood, data, starts, free)
        while not minima:
            if (start := next(retries, None)) is None:
                raise _failure(likelihood, data, [end.point for end in ends], hold)
            minima = descend([start])
        # Search around the lowest minimum, for as long as that finds a lower one.
        while search and (others := rival_starts(likelihood, (last := minima[0]).point, free)):
            minima = descend(others)
            search = minima[0].nll < last.nll - ROUNDING
        best, *rivals = minima
        trend = None if hold is None else _trend(best, hold)
    return Fit(best.parameters, best.nll, tuple(end.parameters for end in rivals), trend)


def _distinct_minima(ends: Sequence[_End]) -> list[_End]:
    """Return the minima that differ, with the lowest first."""
    kept: list[_End] = []
    for end in sorted((end for end in ends if end.converged), key=lambda end: end.nll):
        margin = 1e-3 * (1 + np.abs(end.parameters))
        if all((np.abs(end.parameters - other.parameters) > margin).any() for other in kept):
            kept.append(end)
    return kept


def _trend(end: _End, hold: int) -> Trend | None:
    if end.solver is None:
        return None
    here, unit = end.point.derivatives, np.zeros_like(end.parameters)
    unit[hold] = 1
    coupling = here.sparse_hessian @ unit
    drift = unit - end.solver(coupling[:, None])[:, 0]
    slope = here.gradient[hold] + coupling @ (end.parameters - end.point.parameters)
    return Trend(float(slope), float(coupling @ drift), drift)


def _failure(
    likelihood: Likelihood, data: Data, ends: Sequence[Evaluation], hold: int | None
) -> StatsError:
    point = min(ends, key=lambda end: end.nll)
    where = "" if hold is None else f" at {likelihood.names[hold]} = {point.parameters[hold]:.4g}"
    ratio = np.full(len(data.counts), math.inf)
    worst = np.divide(point.counts, data.counts, out=ratio, where=data.counts > 0).argmin()
    return StatsError(
        f"the fit{where} did not converge from any of {len(ends)} starting points; the model falls "
        f"furthest short in {likelihood.bins[worst]}, which expects {point.counts[worst]:.3g} "
        f"events and has {data.counts[worst]:.3g}"
    )


def _retries(
    likelihood: Likelihood, data: Data, starts: Sequence[Floats], free: Mask
) -> Iterator[Floats]:
    """Further starts: the first one moved off the Poisson wall if it is behind it, then random."""
    if not math.isfinite(Evaluation(likelihood, starts[0], data).nll):
        parts = {each.name: getattr(likelihood, each.name) for each in fields(Likelihood)}
        yield _minimise(_Shortfall(**parts), data, starts[0], free, ()).parameters
    rng, start = np.random.default_rng(0), starts[-1]
    widths = likelihood.widths()
    spread = np.where(widths > 0, widths, np.abs(start)) / 2
    for _ in range(_RETRIES):
        moved = np.clip(rng.normal(start, spread), likelihood.lower, likelihood.upper)
        yield np.where(free, moved, start)


def _minimise(
    likelihood: Likelihood,
    data: Data,
    start: Floats,
    free: Mask,
    known: Sequence[_End],
    max_steps: int | None = None,
) -> _End:
    """Descend to a minimum. A descent that is bound for a `known` one stops early, with that."""
    point, converged = Evaluation(likelihood, start, data), False
    if not math.isfinite(point.nll) or not free.any():
        return _End(point, start, point.nll, math.isfinite(point.nll))
    for _ in range(max_steps or MAX_ITERATIONS):
        here = point.derivatives
        step, solver = _feasible_step(likelihood, point.parameters, here, free)
        gain, target = float(-here.gradient @ step), point.parameters + step
        if not solver.convex:
            gain += max(float(-step @ (here.sparse_hessian @ step)), 0)
        elif point.plain and gain < _NEARLY_QUADRATIC:
            nll = point.nll - gain / 2
            for end in known:
                if end.converged and abs(nll - end.nll) < _SAME_MINIMUM:
                    miss = target - end.parameters
                    if abs(miss @ (here.sparse_hessian @ miss)) < _SAME_MINIMUM:
                        return end
            if (
                gain < ROUNDING
                and (within_bounds(likelihood, point.parameters, target) == target).all()
            ):
                return _End(point, target, nll, True, solver)
        if converged := gain < _TOLERANCE:
            break
        # Where the gain is lost in rounding, shorter steps cannot show it either.
        trials = islice(_trials(likelihood, point.parameters, step), 1 if gain < ROUNDING else None)
        candidates = (Evaluation(likelihood, trial, data) for trial in trials)
        if (lower := next((each for each in candidates if each.nll < point.nll), None)) is None:
            converged = gain < ROUNDING
            break
        point = lower
    return _End(point, point.parameters, point.nll, converged)


def _feasible_step(
    likelihood: Likelihood, parameters: Floats, here: Derivatives, free: Mask
) -> tuple[Floats, Solver]:
    """Return the Newton step of those parameters that it does not push against a bound."""
    gradient, hessian = here.gradient, here.sparse_hessian
    # The gradient sets the scale where an empty bin leaves no curvature.
    scale = np.sqrt(np.abs(hessian.diagonal()) + gradient**2)
    scale[scale == 0] = 1
    # +1 at a lower bound and −1 at an upper one: the way that is open.
    way = 1.0 * (parameters <= likelihood.lower) - (parameters >= likelihood.upper)
    moving = free & (way * gradient <= 0)
    while True:
        solver = Solver(hessian, moving, scale)
        step = None if solver.convex else _gauss_newton_step(here, moving, scale)
        if step is None:
            step = solver(-gradient[:, None], leave_saddle=True)[:, 0]
        blocked = way * step < 0
        if not blocked.any():
            return step, solver
        moving &= ~blocked


def _gauss_newton_step(here: Derivatives, moving: Mask, scale: Floats) -> Floats | None:
    """Far from a minimum it is the cheaper and the safer step. None near a saddle or a plain."""
    information = here.sparse_information
    # Without the curvature of its own corner, a bent nuisance would zigzag.
    corners = np.maximum(here.sparse_hessian.diagonal() - information.diagonal(), 0)
    solver = Solver(information.plus_diagonal(corners), moving, scale)
    if not solver.convex:
        return None
    step = solver(-here.gradient[:, None])[:, 0]
    return step if -here.gradient @ step > _NEARLY_QUADRATIC else None


def within_bounds(likelihood: Likelihood, parameters: Floats, target: Floats) -> Floats:
    """Move `parameters` as far towards `target` as each may go in one step."""
    # A positive factor that fell to its tiny bound could only double its way back.
    lower = np.maximum(likelihood.lower, np.where(likelihood.lower > 0, parameters / 5, -math.inf))
    return np.minimum(np.maximum(target, lower), likelihood.upper)


def _trials(likelihood: Likelihood, parameters: Floats, step: Floats) -> Iterator[Floats]:
    """Yield the whole step cut off at the bounds, then up to the first bound, then ever shorter."""
    target = parameters + step
    clipped = within_bounds(likelihood, parameters, target)
    yield clipped
    crossing = clipped != target
    if crossing.any():
        room = np.divide(clipped - parameters, step, out=np.ones_like(step), where=crossing)
        step = step * room.min()
        # Land on the bound exactly, so that the next step sees it.
        shorter = within_bounds(likelihood, parameters, parameters + step)
        yield np.where(room == room.min(), clipped, shorter)
    for halvings in range(1, _HALVINGS):
        yield parameters + step / 2**halvings
