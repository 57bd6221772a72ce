"""The engine's fits as an optimiser for pyhf."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyhf
from pyhf.exceptions import FailedMinimization, Unsupported
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import OptimizeResult

from ..arrays import Floats
from ..errors import StatsError
from .fit import MAX_ITERATIONS, Fit, fit
from .likelihood import Data, Evaluation, Likelihood
from .pyhf_model import PyhfModel, read_model, refusal

#: A model is read once, and forgotten with it.
_MODELS: WeakKeyDictionary[pyhf.Model, _Fitter] = WeakKeyDictionary()
#: A hypotest makes five fits, and three of them are the same at every tested μ.
_REMEMBERED = 8
#: By the backend's precision: how far rounding can move −2 ln L, relative to the terms in it.
_ROUNDING = {"64b": 1e-9, "32b": 1e-5}
#: Fits end far closer to the minimum than pyhf's tolerances ask, and they print nothing.
_WITHOUT_EFFECT = {"tolerance", "verbose"}


def _percentile(
    _: Any, values: Any, q: Any, axis: Any = None, interpolation: Any = "linear"
) -> Any:
    return np.percentile(values, q, axis=axis, method=interpolation)


# pyhf 0.7 passes `method` under a name that NumPy has dropped, which breaks all its toys.
pyhf.tensor.numpy_backend.percentile = _percentile


def _require_known(options: dict[str, Any]) -> None:
    if unknown := sorted(options.keys() - _WITHOUT_EFFECT):
        raise Unsupported(f"NewtonOptimizer does not have the options {unknown}.")


def _failure(message: str) -> FailedMinimization:
    return FailedMinimization(OptimizeResult(success=False, message=message))


class _Fitter:
    """Fits one model, and remembers its latest fits."""

    def __init__(self, model: PyhfModel) -> None:
        self.model = model
        self._latest: deque[tuple[bytes, Fit]] = deque(maxlen=_REMEMBERED)

    def fit(self, likelihood: Likelihood, data: Data, max_steps: int) -> Fit:
        inputs = likelihood.initial, likelihood.lower, likelihood.upper, *vars(data).values()
        key, latest = np.concatenate([*inputs, [max_steps]]).tobytes(), list(self._latest)
        found = next((earlier for its_key, earlier in latest if its_key == key), None)
        for _, earlier in latest:
            found = found or self._if_perfect(likelihood, data, earlier.parameters)
        found = found or fit(likelihood, data, [likelihood.initial], max_steps=max_steps)
        self._latest.append((key, found))
        return found

    def _if_perfect(self, likelihood: Likelihood, data: Data, parameters: Floats) -> Fit | None:
        """Asimov data need no fit: nothing explains them better than what they were made from."""
        constrained = self.model.constrained
        misses = np.abs(parameters[constrained] - data.auxiliary[constrained])
        outside = (parameters < likelihood.lower) | (parameters > likelihood.upper)
        if misses.max(initial=0) > 1e-12 or outside.any():
            return None
        point = Evaluation(likelihood, parameters, data)
        is_perfect = point.plain and np.allclose(point.counts, data.counts, rtol=1e-12, atol=0)
        return Fit(parameters, point.nll) if is_perfect else None


def _covariance(likelihood: Likelihood, data: Data, best: Floats) -> Floats | None:
    """Return None if the minimum is flat. A parameter with no curvature has infinite variance."""
    here, free = Evaluation(likelihood, best, data).derivatives, ~likelihood.fixed
    on_bound = (free & ((best <= likelihood.lower) | (best >= likelihood.upper))).any()
    # On a bound the slope need not vanish, nor the Hessian be positive.
    for matrix in (here.hessian, here.information)[: 1 + on_bound]:
        curved = free & (matrix.diagonal() != 0)
        block, covariance = np.ix_(curved, curved), np.diag(np.where(free, math.inf, 0))
        try:
            factor = cho_factor(matrix[block])
        except LinAlgError:
            continue
        if (factor[0].diagonal() ** 2 > 1e-12 * matrix.diagonal()[curved]).all():
            covariance[block] = cho_solve(factor, np.eye(curved.sum()))
            return covariance
    return None


def _errors(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the uncertainties and the correlations, which are 0 for a fixed parameter."""
    errors = np.sqrt(covariance.diagonal())
    finite = np.where(np.isfinite(covariance), covariance, 0)
    scale = np.where(errors > 0, errors, 1)
    correlations = finite / scale / scale[:, None]
    np.fill_diagonal(correlations, errors > 0)
    return errors, correlations


class NewtonOptimizer:
    """An optimiser for pyhf that fits by Newton's method, with analytic derivatives.

    It minimises pyhf's own likelihood, in all of `pyhf.infer`. A model that it cannot fit raises
    `pyhf.exceptions.Unsupported` with the reason. `maxiter` bounds the steps of one descent.

    >>> import pyhf
    >>> from hh_analysis import NewtonOptimizer
    >>> pyhf.set_backend("numpy", NewtonOptimizer())
    >>> model = pyhf.simplemodels.uncorrelated_background([12.0, 11.0], [50.0, 52.0], [3.0, 7.0])
    >>> data = [51, 48, *model.config.auxdata]
    >>> round(float(pyhf.infer.hypotest(1.0, data, model)), 4)
    0.0525
    >>> pyhf.set_backend("numpy")
    """

    name = "newton"

    def __init__(self, *, maxiter: int = MAX_ITERATIONS, **options: Any) -> None:
        _require_known(options)
        self.maxiter = maxiter

    def minimize(
        self,
        objective: Callable[..., Any],
        data: Any,
        pdf: pyhf.Model,
        init_pars: Sequence[float],
        par_bounds: Sequence[Sequence[float]],
        fixed_vals: Sequence[tuple[int, float]] | None = None,
        return_fitted_val: bool = False,
        return_result_obj: bool = False,
        return_uncertainties: bool = False,
        return_correlations: bool = False,
        do_grad: bool | None = None,
        do_stitch: bool = False,
        maxiter: int | None = None,
        **options: Any,
    ) -> Any:
        """Serve `pyhf.infer.mle.fit`, with the arguments and the results of pyhf's optimisers."""
        _require_known(options)
        if objective is not pyhf.infer.mle.twice_nll:
            name = getattr(objective, "__name__", objective)
            raise refusal(f"the objective {name!r}, only pyhf.infer.mle.twice_nll")
        if pdf not in _MODELS:
            _MODELS[pdf] = _Fitter(read_model(pdf))
        model, backend = _MODELS[pdf].model, pyhf.tensorlib
        values = _array(data)
        observed = model.data(values)
        if not (np.isfinite(values).all() and observed.counts.min() >= 0):
            raise _failure("the data hold a negative count, or a number that is not finite")
        likelihood = _bounded(model, _array(init_pars), par_bounds, fixed_vals or ())
        try:
            best = _MODELS[pdf].fit(likelihood, observed, maxiter or self.maxiter)
        except StatsError as error:
            raise _failure(str(error)) from error

        fitted = backend.astensor(best.parameters[model.order])
        result = OptimizeResult(x=fitted, success=True, message="The fit has converged.")
        result.fun = backend.astensor(objective(fitted, data, pdf)[0])
        ours, size = model.twice_nll(best.nll, observed)
        # Where nothing can explain a bin's events, pyhf's is infinite and the engine's only large.
        theirs = float(backend.tolist(result.fun))
        if (
            theirs != math.inf
            and not abs(theirs - ours) < 1e-6 + _ROUNDING[backend.precision] * size
        ):
            raise refusal(
                f"a model that differs from its spec: its −2 ln L is {theirs:.9g}, not {ours:.9g}"
            )

        result.unc = result.corr = result.hess_inv = None
        wanted = return_uncertainties or return_correlations
        if wanted or return_result_obj:
            if (covariance := _covariance(likelihood, observed, best.parameters)) is not None:
                result.hess_inv = covariance[np.ix_(model.order, model.order)]
                result.unc, result.corr = map(backend.astensor, _errors(result.hess_inv))
            elif wanted:
                raise _failure("the fit has no uncertainties, since its minimum is flat")
        if return_uncertainties:
            result.x = backend.stack([fitted, result.unc], axis=1)
        others = (
            (return_correlations, result.corr),
            (return_fitted_val, result.fun),
            (return_result_obj, result),
        )
        returned = (result.x, *(value for asked, value in others if asked))
        return returned if len(returned) > 1 else result.x


def _array(tensor: Any) -> Floats:
    """Convert a list, or a tensor of any of pyhf's backends, without losing digits."""
    return np.array(tensor if isinstance(tensor, list) else pyhf.tensorlib.tolist(tensor), float)


def _bounded(
    model: PyhfModel,
    initial: Floats,
    bounds: Sequence[Sequence[float]],
    fixed_values: Sequence[tuple[int, float]],
) -> Likelihood:
    """The model's likelihood with the start, the bounds and the fixed values of one fit."""
    if initial.shape != model.order.shape or len(bounds) != len(model.order):
        raise pyhf.exceptions.InvalidPdfParameters(
            f"the model has {len(model.order)} parameters, but there are {len(initial)} initial "
            f"values and {len(bounds)} bounds"
        )
    lower, upper = np.array(bounds, float).T
    # SciPy's way to leave a side open is None, which has become NaN.
    lower, upper = np.fmax(lower, -math.inf), np.fmin(upper, math.inf)
    initial, fixed = np.clip(initial, lower, upper), lower == upper
    for index, value in fixed_values:
        initial[index] = lower[index] = upper[index] = value
        fixed[index] = True
    return replace(
        model.likelihood,
        initial=model.placed(initial, 1.0),
        lower=model.placed(lower, 1.0),
        upper=model.placed(upper, 1.0),
        fixed=model.placed(fixed, True),
    )
