"""The expected counts of a pyhf model, with analytic derivatives.

A cell is one sample in one bin. Its count is (nominal + histosys shifts) × factors, and each
parameter gives it at most one factor: the parameter itself, or a normsys interpolation of it.
A block is the cells whose shared factors are the same, which is usually a sample in a channel.
No table has both cells and parameters: shifts are sparse, and shared factors are held by block.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from ..arrays import Floats, Indices, Mask
from .arrow import Arrow, Jacobian, Layout
from .expectation import Bent, is_bent
from .interpolation import NormInterpolation, smooth_abs

#: Stands in for a factor of zero, so that dividing by it leaves the product of the others.
ALMOST_ZERO = 1e-50
#: Up to this many entries, a full table is quicker than a sparse one.
_SMALL_TABLE = 2000


@dataclass(frozen=True)
class Shifts:
    """The parts of each histosys that are odd and even in its α. Sparse tables share numbers."""

    #: (cells, 2 × histosys).
    by_cell: csr_array
    #: (bins or blocks × 2 × histosys, cells): to sum weighted cells.
    by_bin: csc_array | Floats
    by_block: csc_array | Floats


@dataclass(frozen=True)
class _BentTables(Bent):
    """What the bent nuisances do to each cell.

    With the others held, such a one gives a cell (up + down)/2 − nominal = its count × `norm_even`
    + its factors × (`constant` − `odd` α − `even` smooth_abs(α)), over its own present factor.
    """

    #: (blocks, these): where their factors are, and the even part of those at ±1.
    factor_index: Indices
    norm_even: Floats
    #: For each shift of a cell by one of these:
    cell: Indices
    column: Indices
    constant: Floats
    odd: Floats
    even: Floats


@dataclass(frozen=True)
class Rates:
    #: Of its shared parameters, those with factors come first, and those with shifts last.
    layout: Layout
    bin_of_cell: Indices
    block_of_cell: Indices
    nominal: Floats
    shifts: Shifts
    norm: NormInterpolation
    norm_parameters: Indices
    #: (blocks, shared factors): where each is among [parameters, normsys factors, 1].
    factor_index: Indices
    #: (slots, cells): the same for the local parameters.
    local_index: Indices
    #: The bins whose only background is the trace.
    without_background: Mask
    #: The cells of each (channel, sample).
    samples: dict[tuple[str, str], slice]
    #: A factor on all counts.
    scale: float = 1.0

    def __call__(self, parameters: Floats) -> Floats:
        return self.expand(parameters).counts

    def by_sample(self, parameters: Floats) -> dict[tuple[str, str], Floats]:
        """The counts of each (channel, sample) in the bins of that channel."""
        cells = self.expand(parameters).cells
        return {name: cells[own] for name, own in self.samples.items()}

    def expand(self, parameters: Floats) -> Expansion:
        return Expansion(self, parameters)

    @cached_property
    def first_shift(self) -> int:
        """Among the shared parameters."""
        return len(self.layout.shared) - self.shifts.by_cell.shape[1] // 2

    @cached_property
    def shift_parameters(self) -> Indices:
        return self.layout.shared[self.first_shift :]

    def sum_blocks(self, weights: Floats, table: Floats) -> Floats:
        """Sum weight × their block's row of `table` over the cells of each bin."""
        bins, blocks = len(self.without_background), len(self.factor_index)
        if bins * blocks <= _SMALL_TABLE:
            dense = np.zeros((bins, blocks))
            dense[self.bin_of_cell, self.block_of_cell] = weights
            return dense @ table
        matrix = copy.copy(self._blocks_in_bins)
        matrix.data = weights[matrix.data]
        return matrix @ table

    @cached_property
    def _blocks_in_bins(self) -> csr_array:
        """(bins, blocks): the number of the cell."""
        order = np.argsort(self.bin_of_cell, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(self.bin_of_cell)))
        shape = len(starts) - 1, len(self.factor_index)
        return csr_array((order, self.block_of_cell[order], starts), shape)

    @cached_property
    def local_pairs(self) -> list[tuple[int, int]]:
        """The pairs of slots that multiply one cell."""
        if len(self.local_index) < 2:
            return []
        acts = (self.local_index >= 0).astype(float)
        return [(one, other) for one, other in np.argwhere(np.triu(acts @ acts.T, 1)).tolist()]

    @cached_property
    def bent(self) -> _BentTables:
        shared, shifts = self.layout.shared, self.shifts.by_cell
        index = np.full((len(self.factor_index), len(shared)), -1)
        index[:, : self.factor_index.shape[1]] = self.factor_index
        up, down = (
            np.concatenate([np.zeros(self.layout.size), side - 1, [0]])[index]
            for side in self.norm.sides
        )
        norm_odd, norm_even = (up - down) / 2, (up + down) / 2
        filled = np.bincount(self.block_of_cell, np.abs(self.nominal))[:, None] > 0
        chosen = np.asarray((filled & is_bent(norm_odd, norm_even)).any(axis=0))

        is_odd = shifts.indices < len(self.shift_parameters)
        cell = np.repeat(np.arange(len(self.nominal)), np.diff(shifts.indptr) // 2)
        column, nominal = shifts.indices[is_odd] + self.first_shift, self.nominal[cell]
        odd, even = shifts.data[is_odd], shifts.data[~is_odd]
        its_odd, its_even = (n[self.block_of_cell[cell], column] for n in (norm_odd, norm_even))
        constant = even * (1 + its_even) + odd * its_odd
        size = np.abs(odd) + np.abs(nominal) * (np.abs(its_odd) + 1e-9)
        chosen[column[is_bent(size, nominal * its_even + constant)]] = True

        kept, renumbered = chosen[column], np.cumsum(chosen) - 1
        parts = cell, renumbered[column], constant, odd * its_even, even * its_even
        return _BentTables(
            shared[chosen], index[:, chosen], norm_even[:, chosen], *(p[kept] for p in parts)
        )


class Expansion:
    """The counts at one point. Derivatives are computed only when asked for."""

    def __init__(self, rates: Rates, parameters: Floats) -> None:
        self._rates = rates
        size = len(parameters)
        table = np.zeros((3, size + len(rates.norm_parameters) + 1))
        table[0, :size], table[1, :size], table[0, -1] = parameters, 1, 1
        table[:, size:-1] = rates.norm(parameters[rates.norm_parameters])
        self._table, self._factors = table, table[0]
        self._factors[np.abs(self._factors) < ALMOST_ZERO] = ALMOST_ZERO
        by_block = self._factors[rates.factor_index].prod(axis=1) * rates.scale
        self._product = by_block[rates.block_of_cell]
        for index in rates.local_index:
            self._product *= self._factors[index]
        alpha = parameters[rates.shift_parameters]
        self._abs = smooth_abs(alpha)
        shifted = rates.nominal + rates.shifts.by_cell @ np.concatenate([alpha, self._abs[0]])
        self.cells: Floats = shifted * self._product
        self.counts: Floats = self._by_bin(self.cells)

    def _by_bin(self, cells: Floats) -> Floats:
        return np.bincount(self._rates.bin_of_cell, cells)  # type: ignore[return-value]

    def bends(self) -> Floats:
        """(bins, bent parameters): (up + down)/2 − nominal, with the others as they are here."""
        rates, bent = self._rates, self._rates.bent
        own, alpha = self._factors[bent.factor_index], self._factors[bent.parameters]
        bends = rates.sum_blocks(self.cells, bent.norm_even / own)
        shift = bent.constant - bent.odd * alpha[bent.column]
        shift -= bent.even * smooth_abs(alpha)[0][bent.column]
        shift *= self._product[bent.cell] / own[rates.block_of_cell[bent.cell], bent.column]
        place = rates.bin_of_cell[bent.cell] * len(alpha) + bent.column
        return bends + np.bincount(place, shift, bends.size).reshape(bends.shape)

    def _shift_slopes(
        self, summing: csc_array | Floats, rows: int, weights: Floats
    ) -> tuple[Floats, Floats]:
        """(rows, histosys): the slopes of the weighted shifts, and their even parts."""
        sums = (summing @ weights).reshape(rows, 2, -1)
        return sums[:, 0] + sums[:, 1] * self._abs[1], sums[:, 1]

    def _slopes(self, cells: Floats, product: Floats, log_slope: Floats) -> Floats:
        """(bins, shared): of the sum of these cells, whose factors multiply to `product`."""
        rates, bins = self._rates, len(self.counts)
        slopes = np.zeros((bins, len(rates.layout.shared)))
        slopes[:, : log_slope.shape[1]] = rates.sum_blocks(cells, log_slope)
        slopes[:, rates.first_shift :] += self._shift_slopes(rates.shifts.by_bin, bins, product)[0]
        return slopes

    def derivatives(self, weights: Floats) -> tuple[Jacobian, Arrow]:
        """Return the Jacobian, and the sum over bins of weight × Hessian."""
        rates, layout = self._rates, self._rates.layout
        (blocks, factors), first = rates.factor_index.shape, rates.first_shift
        log_slope, log_curvature = (self._table[1:] / self._factors).take(rates.factor_index, 1)

        in_cells = weights[rates.bin_of_cell]
        in_blocks = np.bincount(rates.block_of_cell, in_cells * self.cells)
        slopes, even = self._shift_slopes(rates.shifts.by_block, blocks, in_cells * self._product)
        shared = np.zeros((len(layout.shared),) * 2)
        shared[:factors, :factors] = (log_slope.T * in_blocks) @ log_slope
        diagonal = shared.ravel()[:: len(shared) + 1]
        diagonal[:factors] = in_blocks @ log_curvature
        diagonal[first:] += even.sum(axis=0) * self._abs[2]
        mixed = slopes.T @ log_slope
        shared[first:, :factors] += mixed
        shared[:factors, first:] += mixed.T

        # Dividing a cell by a local parameter gives its slope in it.
        shares = [(index >= 0) / self._factors[index] for index in rates.local_index]
        own, cross = np.empty(layout.local.shape), np.empty((*layout.local.shape, len(shared)))
        for slot, share in enumerate(shares):
            own[slot] = self._by_bin(self.cells * share)
            weighted = share * in_cells
            cross[slot] = self._slopes(self.cells * weighted, self._product * weighted, log_slope)
        local = np.zeros((len(shares), *own.shape))
        for one, other in rates.local_pairs:
            both = weights * self._by_bin(self.cells * shares[one] * shares[other])
            local[one, other] = local[other, one] = both
        jacobian = Jacobian(layout, self._slopes(self.cells, self._product, log_slope), own)
        return jacobian, Arrow(layout, shared, cross, local)
