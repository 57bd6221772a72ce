"""The expected counts of a pyhf model, with analytic derivatives.

A cell is one sample in one bin. Its count is (nominal + histosys shifts) × factors, and each
parameter gives it at most one factor: the parameter itself, or a normsys interpolation of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..errors import StatsError
from .interpolation import NormInterpolation, smooth_abs

if TYPE_CHECKING:
    import pyhf

#: Stands in for a factor of zero, so that dividing by it leaves the product of the others.
_ALMOST_ZERO = 1e-50
#: The events that a bin without background gets. Its data can then be fitted at μ = 0, and they
#: pull the background's nuisances as they would for any small yield.
_TRACE_OF_BACKGROUND = 1e-9
#: An even part of this size beside the odd one needs a 5σ residual to make a second minimum.
_SYMMETRIC = 0.1


@dataclass(frozen=True)
class Bent:
    """The nuisances whose up and down variations are not mirror images."""

    parameters: Indices
    #: (cells, these parameters): the odd and even parts of their shifts and factors at ±1.
    shift_odd: Floats
    shift_even: Floats
    norm_odd: Floats
    norm_even: Floats

    def even(self, unvaried: Floats) -> Floats:
        """(up + down)/2 − nominal of each cell, from its count at α = 0."""
        shift = self.shift_even * (1 + self.norm_even) + self.shift_odd * self.norm_odd
        return unvaried * self.norm_even + shift


@dataclass(frozen=True)
class Rates:
    #: (bins, cells): sums cells into bins.
    to_bins: Floats
    nominal: Floats
    #: (cells, histosys parameters): the parts of a shift that are odd and even in α.
    shift_odd: Floats
    shift_even: Floats
    shift_parameters: Indices
    norm: NormInterpolation
    norm_parameters: Indices
    #: (cells, parameters): where each factor is among [parameters, normsys factors, 1].
    factor_index: Indices
    #: The bins whose only background is the trace.
    without_background: Mask
    #: The cells of each (channel, sample).
    samples: dict[tuple[str, str], slice]

    def __call__(self, parameters: Floats) -> Floats:
        return self.expand(parameters).counts

    def by_sample(self, parameters: Floats) -> dict[tuple[str, str], Floats]:
        """The counts of each (channel, sample) in the bins of that channel."""
        cells = self.expand(parameters)._cells * self.to_bins.sum(axis=0)
        return {name: cells[own] for name, own in self.samples.items()}

    def expand(self, parameters: Floats) -> Expansion:
        return Expansion(self, parameters)

    @cached_property
    def bent(self) -> Bent:
        size = self.factor_index.shape[1]
        shifts = np.zeros((2, *self.factor_index.shape))
        shifts[:, :, self.shift_parameters] = self.shift_odd, self.shift_even
        ones = np.ones(len(self.norm_parameters))
        up, down = (
            np.pad(self.norm(side)[0] - 1, (size, 1))[self.factor_index] for side in (ones, -ones)
        )
        parts = *shifts, (up - down) / 2, (up + down) / 2
        every, nominal = Bent(np.arange(size), *parts), self.nominal[:, None]
        odd = np.abs(every.shift_odd) + np.abs(nominal) * (np.abs(every.norm_odd) + 1e-9)
        chosen = (np.abs(every.even(nominal)) > _SYMMETRIC * odd).any(axis=0)
        return Bent(every.parameters[chosen], *(part[:, chosen] for part in parts))


class Expansion:
    """The counts at one point. Derivatives are computed only when asked for."""

    def __init__(self, rates: Rates, parameters: Floats) -> None:
        self._rates = rates
        size = len(parameters)
        table = np.zeros((3, size + len(rates.norm_parameters) + 1))
        table[0, :size], table[1, :size], table[0, -1] = parameters, 1, 1
        table[:, size:-1] = rates.norm(parameters[rates.norm_parameters])
        table[0, np.abs(table[0]) < _ALMOST_ZERO] = _ALMOST_ZERO
        self._table = table
        alpha = parameters[rates.shift_parameters]
        self._abs = smooth_abs(alpha)
        self._product = table[0][rates.factor_index].prod(axis=1)
        self._shifted = rates.nominal + rates.shift_odd @ alpha + rates.shift_even @ self._abs[0]
        self._cells = self._shifted * self._product
        self.counts: Floats = rates.to_bins @ self._cells

    def bends(self) -> Floats:
        """(bins, bent parameters): (up + down)/2 − nominal, with the others as they are here."""
        rates, bent = self._rates, self._rates.bent
        alpha = self._table[0, bent.parameters]
        own_shift = bent.shift_odd * alpha + bent.shift_even * smooth_abs(alpha)[0]
        others = self._product[:, None] / self._table[0][rates.factor_index[:, bent.parameters]]
        return rates.to_bins @ (bent.even(self._shifted[:, None] - own_shift) * others)

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        """The Jacobian (bins, parameters), and the sum over bins of weight × Hessian."""
        rates, shifts = self._rates, self._rates.shift_parameters
        log_slope = (self._table[1] / self._table[0])[rates.factor_index]
        log_curvature = (self._table[2] / self._table[0])[rates.factor_index]
        factor_slope = log_slope * self._cells[:, None]
        shift_slope = (rates.shift_odd + rates.shift_even * self._abs[1]) * self._product[:, None]
        jacobian = rates.to_bins @ factor_slope
        jacobian[:, shifts] += rates.to_bins @ shift_slope

        cell_weights = weights @ rates.to_bins
        weighted_slope = log_slope * cell_weights[:, None]
        hessian = factor_slope.T @ weighted_slope
        np.fill_diagonal(hessian, (cell_weights * self._cells) @ log_curvature)
        mixed = shift_slope.T @ weighted_slope
        hessian[shifts] += mixed
        hessian[:, shifts] += mixed.T
        hessian[shifts, shifts] += (cell_weights * self._product) @ rates.shift_even * self._abs[2]
        return jacobian, hessian


def _is_signal(sample: dict[str, Any], model: pyhf.Model) -> bool:
    return any(modifier["name"] == model.config.poi_name for modifier in sample["modifiers"])


def _samples(model: pyhf.Model) -> Iterator[tuple[slice, dict[str, Any]]]:
    """Each sample with its bins, in pyhf's order of channels. Every channel has a background."""
    channels = {channel["name"]: channel for channel in model.spec["channels"]}
    for name in model.config.channels:
        bins, samples = model.config.channel_slices[name], channels[name]["samples"]
        yield from ((bins, sample) for sample in samples)
        if all(_is_signal(sample, model) for sample in samples):
            yield bins, {"name": "", "data": [0] * (bins.stop - bins.start), "modifiers": []}


def rates_of(model: pyhf.Model) -> Rates:
    config = model.config
    samples = list(_samples(model))
    bin_of_cell = np.concatenate([np.arange(bins.start, bins.stop) for bins, _ in samples])
    nominal = np.concatenate([sample["data"] for _, sample in samples]).astype(float)
    shift_names = [name for name, kind in config.modifiers if kind == "histosys"]
    shift_column = {name: column for column, name in enumerate(shift_names)}
    up = np.repeat(nominal[:, None], len(shift_names), axis=1)
    down = up.copy()
    factor_index = np.full((len(nominal), config.npars), -1)
    norms: dict[tuple[int, float, float], int] = {}
    bins_before: Counter[tuple[str, str]] = Counter()

    cells, named = slice(0, 0), {}
    channel_at = {bins.start: name for name, bins in config.channel_slices.items()}
    for bins, sample in samples:
        size = bins.stop - bins.start
        cells = slice(cells.stop, cells.stop + size)
        if sample["name"]:
            named[channel_at[bins.start], sample["name"]] = cells
        # As in pyhf, the last of two modifiers with one type and name counts.
        modifiers = {(m["type"], m["name"]): m["data"] for m in sample["modifiers"]}
        for (kind, name), data in modifiers.items():
            own = config.par_slice(name)
            if kind == "histosys":
                up[cells, shift_column[name]] = data["hi_data"]
                down[cells, shift_column[name]] = data["lo_data"]
            elif kind == "normsys":
                if min(data["hi"], data["lo"]) <= 0:
                    raise StatsError(f"the factors of normsys {name!r} must be positive")
                entry = norms.setdefault((own.start, data["hi"], data["lo"]), len(norms))
                factor_index[cells, own.start] = config.npars + entry
            elif kind in ("normfactor", "lumi"):
                factor_index[cells, own.start] = own.start
            else:
                # Channels share the parameters of a shapefactor; a staterror runs on over them.
                first = own.start + (kind == "staterror") * bins_before[name, sample["name"]]
                bins_before[name, sample["name"]] += size
                if first + size > own.stop:
                    raise StatsError(f"{kind} {name!r} is shared by channels of different sizes")
                per_bin = np.arange(first, first + size)
                factor_index[np.arange(cells.start, cells.stop), per_bin] = per_bin

    norm_parameters, norm_up, norm_down = np.array(list(norms), dtype=float).reshape(-1, 3).T
    to_bins = (np.arange(config.nmaindata)[:, None] == bin_of_cell).astype(float)
    is_background = factor_index[:, config.poi_index] != config.poi_index
    without_background = to_bins @ (np.abs(nominal) * is_background) == 0
    return Rates(
        to_bins=to_bins,
        nominal=nominal + _TRACE_OF_BACKGROUND * is_background * without_background[bin_of_cell],
        shift_odd=(up - down) / 2,
        shift_even=(up + down) / 2 - nominal[:, None],
        shift_parameters=np.array([config.par_slice(n).start for n in shift_names], dtype=np.intp),
        norm=NormInterpolation(norm_up, norm_down),
        norm_parameters=norm_parameters.astype(np.intp),
        factor_index=factor_index,
        without_background=without_background,
        samples=named,
    )
