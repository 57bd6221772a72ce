"""Maximum-likelihood fits: Newton's method within bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
#: With large counts, rounding can hide a gain of this size from the line search.
_ROUNDING = 1e-6
#: The matrices are small, and on a busy machine BLAS threads spend their time waiting.
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Fit:
    parameters: Floats
    nll: float
    #: The parameters at the other minima that were found.
    rivals: tuple[Floats, ...] = ()


def fit(
    likelihood: Likelihood,
    data: Data,
    starts: Sequence[Floats],
    *,
    hold: int | None = None,
    search: bool = True,
) -> Fit:
    """The global minimum, searched for from `starts`. Parameter `hold` keeps its starting value.

    Without `search`, `starts` must already lie near every minimum that may be the lowest.
    If none converges, the fit is retried from scattered points, and then raises StatsError.
    """
    free = ~likelihood.fixed
    if hold is not None:
        free[hold] = False
    with _THREADS.limit(limits=1, user_api="blas"):
        ends = [_minimise(likelihood, data, start, free) for start in starts]
        retries = _scattered(likelihood, starts[0], free)
        while not (minima := [point for point, converged in ends if converged]):
            if (start := next(retries, None)) is None:
                raise _failure(likelihood, data, [point for point, _ in ends], hold)
            ends.append(_minimise(likelihood, data, start, free))
        minima = _distinct(minima)
        if search:
            minima = _with_rivals(likelihood, data, minima, free)
    best, *rivals = minima
    return Fit(best.parameters, best.nll, tuple(point.parameters for point in rivals))


def _distinct(minima: Sequence[Evaluation]) -> list[Evaluation]:
    """Lowest first."""
    kept: list[Evaluation] = []
    for point in sorted(minima, key=lambda point: point.nll):
        if not any(np.allclose(point.parameters, k.parameters, 1e-3, 1e-3) for k in kept):
            kept.append(point)
    return kept


def _with_rivals(
    likelihood: Likelihood, data: Data, minima: list[Evaluation], free: Mask
) -> list[Evaluation]:
    """Search around the lowest minimum, for as long as that finds a lower one."""
    while starts := rival_starts(likelihood, best := minima[0], free):
        ends = [_minimise(likelihood, data, start, free) for start in starts]
        minima = _distinct(minima + [point for point, converged in ends if converged])
        if minima[0].nll > best.nll - _ROUNDING:
            break
    return minima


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


def _scattered(likelihood: Likelihood, start: Floats, free: Mask) -> Iterator[Floats]:
    rng = np.random.default_rng(0)
    widths = likelihood.widths()
    spread = np.where(widths > 0, widths, np.abs(start)) / 2
    for _ in range(_RETRIES):
        moved = np.clip(rng.normal(start, spread), likelihood.lower, likelihood.upper)
        yield np.where(free, moved, start)


def _minimise(
    likelihood: Likelihood, data: Data, start: Floats, free: Mask
) -> tuple[Evaluation, bool]:
    """Where the descent ends, and whether that is a minimum."""
    point = Evaluation(likelihood, start, data)
    if not math.isfinite(point.nll):
        return point, False
    if not free.any():
        return point, True
    for _ in range(MAX_ITERATIONS):
        here = point.derivatives
        step, solver = _feasible_step(likelihood, point.parameters, here, free)
        gain = float(-here.gradient @ step)
        if not solver.convex:
            gain += max(float(-step @ (here.sparse_hessian @ step)), 0)
        if gain < _TOLERANCE:
            return point, True
        for trial in _trials(likelihood, point.parameters, step):
            candidate = Evaluation(likelihood, trial, data)
            if candidate.nll < point.nll:
                point = candidate
                break
            if gain < _ROUNDING:
                return point, True
        else:
            return point, False
    return point, False


def _feasible_step(
    likelihood: Likelihood, parameters: Floats, here: Derivatives, free: Mask
) -> tuple[Floats, Solver]:
    """The Newton step of those parameters that it does not push against a bound."""
    gradient, hessian = here.gradient, here.sparse_hessian
    # The gradient sets the scale where an empty bin leaves no curvature.
    scale = np.sqrt(np.abs(hessian.diagonal()) + gradient**2)
    scale[scale == 0] = 1
    # +1 at a lower bound and −1 at an upper one: the way that is open.
    way = 1.0 * (parameters <= likelihood.lower) - (parameters >= likelihood.upper)
    moving = free & (way * gradient <= 0) & (likelihood.lower < likelihood.upper)
    while True:
        solver = Solver(hessian, moving, scale)
        step = solver(-gradient[:, None], leave_saddle=True)[:, 0]
        blocked = way * step < 0
        if not blocked.any():
            return step, solver
        moving &= ~blocked


def _trials(likelihood: Likelihood, parameters: Floats, step: Floats) -> Iterator[Floats]:
    """The whole step cut off at the bounds, then up to the first bound, then ever shorter."""
    lower, upper = likelihood.lower, likelihood.upper
    # A positive factor that fell to its tiny bound could only double its way back.
    lower = np.where(lower > 0, np.maximum(lower, parameters / 5), lower)
    target = parameters + step
    clipped = np.clip(target, lower, upper)
    yield clipped
    crossing = clipped != target
    if crossing.any():
        room = np.divide(clipped - parameters, step, out=np.ones_like(step), where=crossing)
        step = step * room.min()
        # Land on the bound exactly, so that the next step sees it.
        yield np.where(room == room.min(), clipped, np.clip(parameters + step, lower, upper))
    for halvings in range(1, _HALVINGS):
        yield parameters + step / 2**halvings
