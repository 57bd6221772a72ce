"""The expected counts of a pyhf model at many points at once, for the fits of toys.

Each point is a column, so every sum over cells or factors is one fixed matrix times a table. Of
the Hessian it gives the diagonal alone. `rates.py` has the terms and the model.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Indices
from .interpolation import smooth_abs
from .rates import ALMOST_ZERO, Rates

#: A matrix with a larger share of entries multiplies faster as a full one.
_DENSE = 0.05


def _quick(matrix: csr_array) -> csr_array | Floats:
    return matrix.toarray() if matrix.nnz > _DENSE * np.prod(matrix.shape) else matrix


def _matrix(
    rows: Indices, columns: Indices, shape: tuple[int, int], values: Floats | float = 1.0
) -> csr_array | Floats:
    return _quick(csr_array((np.broadcast_to(values, len(rows)), (rows, columns)), shape))


class _Terms:
    """Sums of cells that go to one place in a table, and that have one factor in common."""

    def __init__(self, place: Indices, factor: Indices, places: int, factors: int) -> None:
        keys, self.of_each = np.unique(place * factors + factor % factors, return_inverse=True)
        self.place, self.factor = np.divmod(keys, factors)
        self.into_places = _matrix(self.place, np.arange(len(keys)), (places, len(keys)))

    def summing(
        self, part: slice, cell: Indices, cells: int, values: Floats | float
    ) -> csr_array | Floats:
        """Return (terms, cells) for this part of the entries."""
        return _matrix(self.of_each[part], cell, (len(self.place), cells), values)


class ManyRates:
    """The matrices of a model."""

    def __init__(self, rates: Rates) -> None:
        self.rates, size, cells = rates, rates.layout.size, len(rates.nominal)
        self.bins = len(rates.without_background)
        # The factors are the parameters, the normsys factors and 1.
        parameter = np.concatenate([np.arange(size), rates.norm_parameters, [0]])
        self.factors = factors = len(parameter)
        index = np.hstack([rates.factor_index[rates.block_of_cell], rates.local_index.T])
        cell, factor = np.nonzero(index >= 0)[0], index[index >= 0]
        #: The parameters that are factors themselves.
        self.multiplying = np.unique(factor[factor < size])
        self.factors_in_cells = _matrix(cell, factor, (cells, factors))
        self.cells_in_bins = _matrix(rates.bin_of_cell, np.arange(cells), (self.bins, cells))
        self.factors_of_parameters = _matrix(parameter, np.arange(factors), (size, factors))
        self.shifts_by_cell = _quick(rates.shifts.by_cell)
        self.shifts_by_bin = _quick(csr_array(rates.shifts.by_bin))
        place = rates.bin_of_cell[cell] * size + parameter[factor]
        self.slopes = _Terms(place, factor, self.bins * size, factors)
        self.cells_in_slopes = self.slopes.summing(slice(None), cell, cells, 1.0)

    @cached_property
    def bends(self) -> tuple[_Terms, list[csr_array | Floats]]:
        """The terms of `Expansion.bends`, and the matrices of the four parts of each."""
        rates, bent = self.rates, self.rates.bent
        count, cells = len(bent.parameters), len(rates.nominal)
        scaled, by = np.nonzero(bent.norm_even[rates.block_of_cell])
        cell, column = np.append(scaled, bent.cell), np.append(by, bent.column)
        factor = bent.factor_index[rates.block_of_cell[cell], column]
        place = rates.bin_of_cell[cell] * count + column
        terms, first = _Terms(place, factor, self.bins * count, self.factors), len(scaled)
        norm = terms.summing(
            slice(first), scaled, cells, bent.norm_even[rates.block_of_cell[scaled], by]
        )
        parts = bent.constant, bent.odd, bent.even
        return terms, [
            norm,
            *(terms.summing(slice(first, None), bent.cell, cells, p) for p in parts),
        ]


class ManyExpansions:
    """The counts at each row of `parameters`. They are NaN where a factor is negative."""

    def __init__(self, model: ManyRates, parameters: Floats) -> None:
        self._model, rates = model, model.rates
        self._columns = columns = np.ascontiguousarray(parameters.T)
        size, own = len(columns), model.multiplying
        table = np.zeros((3, model.factors, len(parameters)))
        table[0] = 1
        table[0, own] = np.where(columns[own] < 0, np.nan, np.maximum(columns[own], ALMOST_ZERO))
        table[1, own] = 1
        table[:, size:-1] = rates.norm.many(columns[rates.norm_parameters])
        self._factors, self._relative = table[0], table[1:] / table[0]
        self._product = np.exp(model.factors_in_cells @ np.log(self._factors)) * rates.scale
        alpha = columns[rates.shift_parameters]
        self._abs = smooth_abs(alpha)
        shifts = model.shifts_by_cell @ np.concatenate([alpha, self._abs[0]])
        self._cells = (rates.nominal[:, None] + shifts) * self._product
        #: (points, bins).
        self.counts: Floats = (model.cells_in_bins @ self._cells).T

    def jacobian(self) -> Floats:
        """(points, bins, parameters)."""
        model, (size, points) = self._model, self._columns.shape
        terms = model.cells_in_slopes @ self._cells * self._relative[0, model.slopes.factor]
        slopes = (model.slopes.into_places @ terms).reshape(model.bins, size, points)
        shifts = (model.shifts_by_bin @ self._product).reshape(model.bins, 2, -1, points)
        slopes[:, model.rates.shift_parameters] += shifts[:, 0] + shifts[:, 1] * self._abs[1]
        return np.ascontiguousarray(slopes.transpose(2, 0, 1))

    def curvatures(self, weights: Floats) -> Floats:
        """(points, parameters): the sum over bins of weight × each modifier's own curvature."""
        model, rates = self._model, self._model.rates
        in_cells = weights.T[rates.bin_of_cell]
        of_factors = model.factors_in_cells.T @ (in_cells * self._cells) * self._relative[1]
        curvatures = model.factors_of_parameters @ of_factors
        _, even = np.split(model.shifts_by_cell.T @ (in_cells * self._product), 2)
        curvatures[rates.shift_parameters] += even * self._abs[2]
        return curvatures.T

    def bends(self) -> Floats:
        """(points, bins, bent parameters): as `Expansion.bends`."""
        model, (terms, (norm, *parts)) = self._model, self._model.bends
        alpha = self._columns[model.rates.bent.parameters]
        rounded = smooth_abs(alpha)[0]
        constant, odd, even = (part @ self._product for part in parts)
        column = terms.place % len(alpha)
        sums = norm @ self._cells + constant - odd * alpha[column] - even * rounded[column]
        bends = terms.into_places @ (sums / self._factors[terms.factor])
        return np.ascontiguousarray(bends.T).reshape(-1, model.bins, len(alpha))
