"""The expected counts of a datacard, with analytic derivatives.

A block is one process in one channel, and a cell is one of its bins. A cell's count is its block's
coefficient times its template. The coefficient holds the log-normals and the formulae. The template
is the nominal one plus the shifts of its shapes, and is cut off at zero. MC errors come on top.
The shared parameters come first, so their numbers are also their columns.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from ...arrays import Floats, Indices, Mask
from ..arrow import Arrow, Jacobian, Layout
from ..expectation import Bent, is_bent
from ..interpolation import smooth_abs
from .formula import Formulae

#: An asymmetric log-normal changes from its lower to its upper side within this.
_LOG_NORMAL_WIDTH = 0.5
#: A fit cannot settle in a sharp corner, so the cut-off at zero is rounded over this fraction of a
#: cell's largest shift.
_CORNER = 1e-3


def _rounded_abs(alpha: Floats, width: Floats | float) -> Floats:
    """|α|, rounded off within ±`width`, with two derivatives."""
    values = smooth_abs(alpha / width)
    values[0] *= width
    values[2] /= width
    return values


def _sums(index: Indices, values: Floats, *shape: int) -> Floats:
    """Return the sum of the values at each place of a flattened table."""
    return np.bincount(index, values, np.prod(shape)).reshape(shape).astype(float, copy=False)


@dataclass(frozen=True)
class Morphs:
    """Each shift adds `odd` α + `even` |α| to its cell, with the corner of |α| rounded off."""

    cell: Indices
    corner: Indices
    odd: Floats
    even: Floats
    #: For each corner:
    parameter: Indices
    width: Floats


@dataclass(frozen=True)
class McErrors:
    """The parameters of `autoMCStats`, each of which acts on one bin."""

    #: For each cell: its MC error, and its own parameter and the slot of that, or else −1.
    error: Floats
    own: Indices
    slot: Indices
    #: Whether that parameter multiplies the cell. If not, it adds so many times the error.
    multiplies: Mask
    #: For each bin: the parameter that adds so many times the error of its sum, or else −1.
    of_sum: Indices


@dataclass(frozen=True)
class CardRates:
    layout: Layout
    bin_of_cell: Indices
    block_of_cell: Indices
    nominal: Floats
    #: The least that each template can be.
    floor: Floats
    #: The blocks that keep their total when a cell is cut off.
    keeps_total: Mask
    morphs: Morphs
    #: (blocks, shared): the parts of ln κ that are odd and even in the nuisance.
    log_odd: Floats
    log_even: Floats
    #: One for each block.
    formulae: Formulae
    mc: McErrors
    #: The cells of each (channel, process).
    samples: dict[tuple[str, str], slice]

    def __call__(self, parameters: Floats) -> Floats:
        return self.expand(parameters).counts

    def expand(self, parameters: Floats) -> CardExpansion:
        return CardExpansion(self, parameters)

    def by_sample(self, parameters: Floats) -> dict[tuple[str, str], Floats]:
        """The counts of each process, with its share of what the error of a bin's sum adds."""
        cells = self.expand(parameters).cells
        return {name: cells[own] for name, own in self.samples.items()}

    def sum_blocks(self, weights: Floats, table: Floats) -> Floats:
        """Sum weight × their block's row of `table` over the cells of each bin."""
        matrix = copy.copy(self._blocks_in_bins)
        matrix.data = weights
        return matrix @ table

    @cached_property
    def _blocks_in_bins(self) -> csc_array:
        starts = np.append(0, np.cumsum(np.bincount(self.block_of_cell)))
        return csc_array((self.nominal, self.bin_of_cell, starts))

    @cached_property
    def totals(self) -> Floats:
        return _sums(self.block_of_cell, self.nominal, len(self.keeps_total))

    @cached_property
    def corner_widths(self) -> Floats:
        largest, morphs = np.full(len(self.nominal), 1e-30), self.morphs
        np.maximum.at(largest, morphs.cell, np.abs(morphs.odd) + np.abs(morphs.even))
        return _CORNER * largest

    @cached_property
    def shift_places(self) -> tuple[Indices, Indices, Indices]:
        """For each shift: its parameter, and its places in (bins, shared) and (blocks, shared)."""
        cell, column = self.morphs.cell, self.morphs.parameter[self.morphs.corner]
        size = len(self.layout.shared)
        in_bins, in_blocks = self.bin_of_cell[cell] * size, self.block_of_cell[cell] * size
        return column, in_bins + column, in_blocks + column

    @cached_property
    def at_one_sigma(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The odd and even changes at ±1: of each coefficient, relatively, and of each shift."""
        up, down = np.exp(self.log_even + self.log_odd), np.exp(self.log_even - self.log_odd)
        odd, even, morphs = (up - down) / 2, (up + down) / 2 - 1, self.morphs
        reached = _rounded_abs(np.ones(len(morphs.width)), morphs.width)[0][morphs.corner]
        mixed = morphs.odd * odd.ravel()[self.shift_places[2]]
        return odd, even, morphs.odd, morphs.even * reached + mixed

    @cached_property
    def bent(self) -> Bent:
        odd, even, shift_odd, shift_even = self.at_one_sigma
        column, _, place = self.shift_places
        nominal, chosen = self.nominal[self.morphs.cell], np.asarray(is_bent(odd, even).any(axis=0))
        size = np.abs(shift_odd) + np.abs(nominal * odd.ravel()[place])
        chosen[column[is_bent(size, shift_even + nominal * even.ravel()[place])]] = True
        return Bent(np.flatnonzero(chosen))


class CardExpansion:
    """The counts at one point. Derivatives are computed only when asked for."""

    def __init__(self, rates: CardRates, parameters: Floats) -> None:
        self._rates, mc = rates, rates.mc
        self._alpha = parameters[: len(rates.layout.shared)]
        self._set_templates()
        self._set_coefficients()
        padded, self._bins = np.append(parameters, 0), len(mc.of_sum)
        self._gamma = np.where(mc.multiplies, padded[mc.own], 1)
        varied = self._templates * self._gamma + padded[mc.own] * ~mc.multiplies * mc.error
        self._in_cells = self.coefficients[rates.block_of_cell]
        variances = (self._in_cells * mc.error) ** 2
        self._sigma = np.sqrt(_sums(rates.bin_of_cell, variances, self._bins) + 1e-100)
        self._pull = padded[mc.of_sum]
        #: The slope of the error of a bin's sum in a cell's coefficient.
        self._share = self._in_cells * mc.error**2 / self._sigma[rates.bin_of_cell]
        #: The same of the bin's count.
        self._per_coefficient = varied + self._pull[rates.bin_of_cell] * self._share
        self.cells: Floats = self._in_cells * self._per_coefficient
        self.counts: Floats = _sums(rates.bin_of_cell, self.cells, self._bins)

    def _set_templates(self) -> None:
        rates, morphs = self._rates, self._rates.morphs
        self._abs = _rounded_abs(self._alpha[morphs.parameter], morphs.width)
        shifts = morphs.odd * self._alpha[rates.shift_places[0]]
        shifts += morphs.even * self._abs[0][morphs.corner]
        uncut = rates.nominal + _sums(morphs.cell, shifts, len(rates.nominal))
        height, width = uncut - rates.floor, rates.corner_widths
        #: The slope and the curvature of the cut-off.
        self._passing = (np.minimum(np.maximum(height, -width), width) + width) / (2 * width)
        self._turning = (np.abs(height) < width) / (2 * width)
        self._templates = np.where(height < width, rates.floor + width * self._passing**2, uncut)

    def _set_coefficients(self) -> None:
        rates, blocks = self._rates, len(self._rates.totals)
        self._log_abs = _rounded_abs(self._alpha, _LOG_NORMAL_WIDTH)
        self._scale = np.exp(rates.log_odd @ self._alpha + rates.log_even @ self._log_abs[0])
        sums = _sums(rates.block_of_cell, self._templates, blocks)
        #: One over the sum of the template, for the blocks that are divided by it.
        self._per_sum = np.divide(1, sums, out=np.zeros(blocks), where=rates.keeps_total)
        self._scale *= np.where(rates.keeps_total, rates.totals * self._per_sum, 1)
        self._jets, factors = rates.formulae(self._alpha), np.empty(blocks)
        for own, _, jet in self._jets:
            factors[own] = jet.value
        # No fit steps to a NaN, which unlike infinity passes through all sums in silence.
        self.coefficients: Floats = self._scale * np.where(np.abs(factors) < 1e100, factors, np.nan)

    def bends(self) -> Floats:
        """(bins, bent parameters): about (up + down)/2 − nominal, with the others as they are."""
        rates = self._rates
        _, even, _, shift_even = rates.at_one_sigma
        _, in_bins, in_blocks = rates.shift_places
        own = np.exp(rates.log_odd * self._alpha + rates.log_even * self._log_abs[0])
        shifts = shift_even * (self._in_cells * self._gamma)[rates.morphs.cell]
        bends = rates.sum_blocks(self.cells, even / own)
        bends += _sums(in_bins, shifts / own.ravel()[in_blocks], *bends.shape)
        return bends[:, rates.bent.parameters]

    def derivatives(self, weights: Floats) -> tuple[Jacobian, Arrow]:
        """Return the Jacobian, and the sum over bins of weight × Hessian."""
        rates, morphs, block = self._rates, self._rates.morphs, self._rates.block_of_cell
        (blocks, size), (_, in_bins, in_blocks) = rates.log_odd.shape, rates.shift_places
        in_cells, factor = weights[rates.bin_of_cell], self._in_cells * self._gamma
        uncut_slopes = morphs.odd + morphs.even * self._abs[1][morphs.corner]
        shift_slopes = uncut_slopes * self._passing[morphs.cell]

        of_blocks = _sums(block, in_cells * self._per_coefficient, blocks)
        sum_slopes = _sums(in_blocks, shift_slopes, blocks, size) * self._per_sum[:, None]
        slopes, shared = self._coefficient_derivatives(of_blocks, sum_slopes)
        through_sums = (of_blocks * self.coefficients * self._per_sum)[block]
        shared += self._template_curvature(in_cells * factor - through_sums, uncut_slopes)
        weighted = shift_slopes * (in_cells * self._gamma)[morphs.cell]
        mixed = slopes.T @ _sums(in_blocks, weighted, blocks, size)
        shared += mixed + mixed.T

        sigma_slopes = rates.sum_blocks(self._share, slopes)
        pulled = weights * self._pull / self._sigma
        in_errors = _sums(block, pulled[rates.bin_of_cell] * rates.mc.error**2, blocks)
        shared += (slopes.T * in_errors) @ slopes - (sigma_slopes.T * pulled) @ sigma_slopes

        jacobian = rates.sum_blocks(self._per_coefficient, slopes)
        jacobian += _sums(in_bins, shift_slopes * factor[morphs.cell], *jacobian.shape)
        own, cross = self._local_derivatives(slopes, shift_slopes, sigma_slopes)
        local = np.zeros((len(own), *own.shape))
        second_order = Arrow(rates.layout, shared, cross * weights[:, None], local)
        return Jacobian(rates.layout, jacobian, own), second_order

    def _coefficient_derivatives(
        self, weights: Floats, sum_slopes: Floats
    ) -> tuple[Floats, Floats]:
        """Return their slopes, and the sum of weight × Hessian less the templates' curvature."""
        rates, size = self._rates, len(self._alpha)
        log_slopes = rates.log_odd + rates.log_even * self._log_abs[1] - sum_slopes
        weighted = weights * self.coefficients
        hessian = (log_slopes.T * weighted) @ log_slopes + (sum_slopes.T * weighted) @ sum_slopes
        hessian.ravel()[:: size + 1] += weighted @ rates.log_even * self._log_abs[2]
        of_formulae = np.zeros_like(log_slopes)
        for own, arguments, jet in self._jets:
            of_formulae[own, arguments] = jet.slope * self._scale[own]
            curvatures = jet.curvature * (weights * self._scale)[own]
            np.add.at(hessian, (arguments[:, None], arguments), curvatures)
        mixed = (log_slopes.T * weights) @ of_formulae
        return self.coefficients[:, None] * log_slopes + of_formulae, hessian + mixed + mixed.T

    def _template_curvature(self, weights: Floats, uncut_slopes: Floats) -> Floats:
        """Return the sum over cells of weight × the Hessian of the template."""
        morphs, size = self._rates.morphs, len(self._alpha)
        even = morphs.even * (weights * self._passing)[morphs.cell]
        by_corner = _sums(morphs.corner, even, len(morphs.width)) * self._abs[2]
        hessian = np.diag(_sums(morphs.parameter, by_corner, size))
        if len(turning := np.flatnonzero(self._turning[morphs.cell])):
            cells, row = np.unique(morphs.cell[turning], return_inverse=True)
            places = row * size + self._rates.shift_places[0][turning]
            rows = _sums(places, uncut_slopes[turning], len(cells), size)
            hessian += (rows.T * (weights * self._turning)[cells]) @ rows
        return hessian

    def _local_derivatives(
        self, slopes: Floats, shift_slopes: Floats, sigma_slopes: Floats
    ) -> tuple[Floats, Floats]:
        """The slopes of the counts in the local parameters, and of those in the shared ones."""
        rates, mc = self._rates, self._rates.mc
        own = np.zeros(rates.layout.local.shape)
        cross = np.zeros((*own.shape, len(self._alpha)))
        if (summed := mc.of_sum >= 0).any():
            own[0], cross[0] = self._sigma * summed, sigma_slopes * summed[:, None]
        if len(cells := np.flatnonzero(mc.own >= 0)):
            place = mc.slot[cells], rates.bin_of_cell[cells]
            step = np.where(mc.multiplies, self._templates, mc.error)[cells]
            own[place] = step * self._in_cells[cells]
            cross[place] = step[:, None] * slopes[rates.block_of_cell[cells]]
            shifts = np.flatnonzero(mc.multiplies[rates.morphs.cell])
            cell, column = rates.morphs.cell[shifts], rates.shift_places[0][shifts]
            through_shifts = shift_slopes[shifts] * self._in_cells[cell]
            cross[mc.slot[cell], rates.bin_of_cell[cell], column] += through_shifts
        return own, cross
