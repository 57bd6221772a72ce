"""Reads a `pyhf.Model` into the engine's likelihood, and refuses by name what that cannot hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyhf
from numpy.typing import NDArray
from pyhf.exceptions import Unsupported
from pyhf.modifiers import histfactory_set
from scipy.special import gammaln, xlogy

from ..arrays import Floats, Indices
from ..errors import StatsError
from .documents import Spec
from .likelihood import Data, Likelihood, likelihood_of_spec
from .poisson import clear_of_wall

_INTERPOLATIONS = {"normsys": "code4", "histosys": "code4p"}
#: Names an empty sample and its factor. The engine needs a parameter of interest, and sets its
#: bounds; pyhf may have none, or any.
_PLACEHOLDER = "\0"
_LUMI = {"name": "lumi", "inits": [1.0], "bounds": [[0.0, 2.0]], "auxdata": [1.0]}


class _Exact(Likelihood):
    """With pyhf's Poisson terms, whose wall at zero is as hard in a small bin as in any other."""

    def bin_terms(self, counts: Floats, means: Floats) -> tuple[bool, float, Floats, Floats]:
        divisor = np.where(counts > 0, means, 1)
        if divisor.min() <= 0:
            return False, math.inf, np.zeros_like(means), np.zeros_like(means)
        ratio = counts / divisor
        slopes = 1 - ratio
        nll = float(means @ slopes + xlogy(counts, ratio).sum())
        return bool(clear_of_wall(counts, means).all()), nll, slopes, ratio / divisor


@dataclass(frozen=True)
class PyhfModel:
    """A model's likelihood, and the places of pyhf's numbers in it."""

    likelihood: Likelihood
    #: For each of pyhf's parameters, the engine's.
    order: Indices
    #: For each of pyhf's auxiliary data, its parameter, and the datum at a parameter of 1.
    constrained: Indices
    units: Floats

    def placed(self, values: NDArray[Any], rest: float) -> NDArray[Any]:
        """Return one value for each of pyhf's parameters, in the engine's order."""
        placed = np.full(len(self.likelihood.names), rest)
        placed[self.order] = values
        return placed

    def data(self, values: Floats) -> Data:
        """Read pyhf's list of the bins' counts and the auxiliary data."""
        bins, auxiliary = len(self.likelihood.bins), np.zeros(len(self.likelihood.names))
        if values.shape != (size := bins + len(self.units),):
            raise pyhf.exceptions.InvalidPdfData(
                f"data has the shape {values.shape}, but a length of {size} was expected"
            )
        auxiliary[self.constrained] = values[bins:] / self.units
        return Data(values[:bins], auxiliary)

    def twice_nll(self, nll: float, data: Data) -> tuple[float, float]:
        """pyhf's −2 ln L from the engine's −ln L, and the size of the terms that cancel in it."""
        likelihood = self.likelihood
        events = data.auxiliary[likelihood.poisson] * likelihood.poisson_scale
        counts = np.append(data.counts, events)
        precision = likelihood.precision[likelihood.precision > 0]
        perfect = (counts + gammaln(counts + 1) - xlogy(counts, counts)).sum()
        perfect += np.log(2 * math.pi / precision).sum() / 2
        return 2 * (nll + perfect), nll + float(counts @ (1 + np.log1p(counts))) + len(precision)


def _unsupported(model: pyhf.Model) -> Iterator[str]:
    main = model.main_model
    if model.batch_size is not None:
        yield f"a model with batch_size={model.batch_size}"
    for option in "clip_sample_data", "clip_bin_data":
        if getattr(main, option) is not None:
            yield f"a model with {option}={getattr(main, option)}"
    for kind, name in {kind: name for name, kind in model.config.modifiers}.items():
        applier = main.modifiers_appliers[kind]
        if kind not in histfactory_set or type(applier) is not histfactory_set[kind][1]:
            yield f"the custom modifier {name!r} of type {kind!r}"
        elif kind in _INTERPOLATIONS and applier.interpcode != _INTERPOLATIONS[kind]:
            yield (
                f"the interpolation {applier.interpcode!r} of {kind} modifiers, "
                f"only {_INTERPOLATIONS[kind]!r}"
            )


def refusal(what: str) -> Unsupported:
    """Return the error for something that pyhf can fit and the engine cannot."""
    return Unsupported(f"NewtonOptimizer cannot fit {what}. Use pyhf's own optimiser for it.")


def _channels(model: pyhf.Model) -> list[Spec]:
    first, *others = model.spec["channels"]
    factor = {"name": _PLACEHOLDER, "type": "normfactor", "data": None}
    empty = [0.0] * len(first["samples"][0]["data"])
    sample = {"name": _PLACEHOLDER, "data": empty, "modifiers": [factor]}
    return [{**first, "samples": [*first["samples"], sample]}, *others]


def read_model(model: pyhf.Model) -> PyhfModel:
    """The constraints are taken from the model's config. Each fit brings its own bounds."""
    if not isinstance(model, pyhf.Model):
        raise refusal(f"a {type(model).__name__}, which is no pyhf.Model")
    for what in _unsupported(model):
        raise refusal(what)
    config = model.config
    spec = {
        "channels": _channels(model),
        "parameters": [_LUMI] * (("lumi", "lumi") in config.modifiers),
    }
    try:
        read = likelihood_of_spec(spec, _PLACEHOLDER)
    except StatsError as error:
        raise refusal(f"this model: {error}") from error
    places = {name: index for index, name in enumerate(read.names)}
    order = np.array([places[name] for name in config.par_names])

    precision, scale = np.zeros((2, len(places)))
    constrained = [np.arange(0)]
    for name in config.auxdata_order:
        constraint, own = config.param_set(name), order[config.par_slice(name)]
        constrained.append(own)
        if constraint.pdf_type == "poisson":
            scale[own] = constraint.factors
        else:
            precision[own] = np.array(constraint.width(), float) ** -2
    exact = _Exact(**{each.name: getattr(read, each.name) for each in fields(Likelihood)})
    poisson, indices = np.flatnonzero(scale), np.concatenate(constrained)
    likelihood = replace(exact, precision=precision, poisson=poisson, poisson_scale=scale[poisson])
    return PyhfModel(likelihood, order, indices, np.where(scale > 0, scale, 1)[indices])
