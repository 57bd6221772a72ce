"""Symmetric matrices over the parameters, which are mostly empty.

A local parameter acts on one bin, as a staterror's do. It is coupled only to the other local
parameters of that bin and to the shared ones, so the matrix has the shape of an arrow. Solving it
takes a time that is linear in the bins.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ..arrays import Floats, Indices, Mask
from ..errors import StatsError

MAX_TABLE_SIZE = 100_000_000
#: A smaller curvature, relative to a parameter's scale, counts as this.
_FLAT = 1e-12


@dataclass(frozen=True)
class Layout:
    size: int
    shared: Indices
    #: (slots, bins): the local parameters, and −1 in an empty slot.
    local: Indices

    def take_local(self, values: Floats | Mask) -> Floats:
        """(slots, bins, …) from (parameters, …), with 0 in the empty slots."""
        taken = np.asarray(values[self.local], dtype=float)
        taken[self.local < 0] = 0
        return taken

    def join(self, shared: Floats, local: Floats) -> Floats:
        joined = np.empty((self.size + 1, *shared.shape[1:]))
        joined[self.shared], joined[self.local] = shared, local
        return joined[:-1]


def _require_room(rows: int, columns: int) -> None:
    if rows * columns > MAX_TABLE_SIZE:
        raise StatsError(
            f"a full matrix of {rows} by {columns} is larger than the limit of "
            f"{MAX_TABLE_SIZE:,} entries"
        )


@dataclass(frozen=True)
class Arrow:
    layout: Layout
    #: (shared, shared), (slots, bins, shared) and (slots, slots, bins).
    shared: Floats
    cross: Floats
    local: Floats

    def __add__(self, other: Arrow) -> Arrow:
        parts = self.shared + other.shared, self.cross + other.cross, self.local + other.local
        return Arrow(self.layout, *parts)

    def __matmul__(self, vector: Floats) -> Floats:
        shared, local = vector[self.layout.shared], self.layout.take_local(vector)
        return self.layout.join(
            self.shared @ shared + local.ravel() @ self.cross.reshape(-1, len(shared)),
            self.cross @ shared + (self.local * local).sum(axis=1),
        )

    def plus_diagonal(self, diagonal: Floats) -> Arrow:
        shared, local = self.shared.copy(), self.local.copy()
        shared.ravel()[:: len(shared) + 1] += diagonal[self.layout.shared]
        for slot, own in enumerate(self.layout.local):
            local[slot, slot] += diagonal[own] * (own >= 0)
        return Arrow(self.layout, shared, self.cross, local)

    def diagonal(self) -> Floats:
        return self.layout.join(self.shared.diagonal(), self.local.diagonal().T)

    def dense(self) -> Floats:
        size, shared, local = self.layout.size, self.layout.shared, self.layout.local
        _require_room(size, size)
        matrix = np.zeros((size + 1, size + 1))
        matrix[shared[:, None], shared] = self.shared
        matrix[local[..., None], shared] = matrix[shared, local[..., None]] = self.cross
        matrix[local[:, None], local] = self.local
        return matrix[:-1, :-1]


@dataclass(frozen=True)
class Jacobian:
    """The derivatives of the expected counts by the parameters."""

    layout: Layout
    #: (bins, shared) and (slots, bins).
    shared: Floats
    local: Floats

    def transposed_times(self, weights: Floats) -> Floats:
        """(parameters, …) from (bins, …)."""
        local = self.local if weights.ndim == 1 else self.local[..., None]
        return self.layout.join(self.shared.T @ weights, local * weights)

    def squared(self, weights: Floats) -> Arrow:
        """Jᵀ diag(weights) J, for weights that are not negative."""
        root, weighted = self.shared * np.sqrt(weights)[:, None], self.local * weights
        cross, local = weighted[..., None] * self.shared, weighted[:, None] * self.local
        return Arrow(self.layout, root.T @ root, cross, local)

    def dense(self) -> Floats:
        bins = len(self.shared)
        _require_room(bins, self.layout.size)
        matrix = np.zeros((bins, self.layout.size + 1))
        matrix[:, self.layout.shared] = self.shared
        matrix[np.arange(bins), self.layout.local] = self.local
        return matrix[:, :-1]


class _Locals:
    """Gaussian elimination of the local parameters, one slot at a time in all bins at once."""

    def __init__(self, matrix: Arrow, moving: Mask, scale: Floats) -> None:
        take = matrix.layout.take_local
        self._cross, local = matrix.cross.copy(), matrix.local.copy()
        #: One over each pivot, and the same but 0 for a pivot that is not positive.
        self._inverse, self._coupling = take(moving), take(moving)
        self._ratios: list[Floats] = []
        for slot, square in enumerate(scale[matrix.layout.local] ** 2):
            pivot, later = local[slot, slot], slice(slot + 1, None)
            self._inverse[slot] /= np.maximum(np.abs(pivot), _FLAT * square)
            # Such a parameter goes downhill on its own, as far as the line search lets it.
            self._coupling[slot] = self._inverse[slot] * (pivot > _FLAT * square)
            ratios = local[later, slot] * self._coupling[slot]
            local[later, later] -= ratios[:, None] * local[slot, later]
            self._cross[later] -= ratios[..., None] * self._cross[slot]
            self._ratios.append(ratios[..., None])
        root = np.sqrt(self._coupling)
        self._cross *= root[..., None]
        self._root, self._flat = root[..., None], self._cross.reshape(-1, len(matrix.shared))
        self.convex = bool((self._coupling == self._inverse).all())
        #: The matrix of the shared parameters, with the local ones profiled out.
        self.reduced: Floats = matrix.shared - self._flat.T @ self._flat

    def reduce(self, shared: Floats, local: Floats) -> Floats:
        """Return the right-hand sides of `reduced`. `local` is changed, for `expand`."""
        for slot, ratios in enumerate(self._ratios):
            local[slot + 1 :] -= ratios * local[slot]
        return shared - self._flat.T @ (self._root * local).reshape(len(self._flat), -1)

    def expand(self, solution: Floats, local: Floats) -> Floats:
        local = self._inverse[..., None] * local
        local -= self._root * (self._flat @ solution).reshape(local.shape)
        for slot, ratios in reversed(list(enumerate(self._ratios))):
            local[slot] -= (ratios * local[slot + 1 :]).sum(axis=0)
        return local


class Solver:
    """Inverts a matrix in the parameters that are `moving`; the others stay at 0.

    Negative curvatures count as positive, so that minus the solution for a gradient goes downhill.
    `scale` is positive, and about the square root of the diagonal.
    """

    def __init__(self, matrix: Arrow, moving: Mask, scale: Floats) -> None:
        self._layout = layout = matrix.layout
        self._locals = _Locals(matrix, moving, scale) if len(layout.local) else None
        reduced = self._locals.reduced if self._locals else matrix.shared
        # A unit of 0 and a diagonal of 1 hold a parameter, which is quicker than leaving it out.
        self._unit = (moving / scale)[layout.shared, None]
        scaled = reduced * self._unit * self._unit.T
        scaled.ravel()[:: len(scaled) + 1] += ~moving[layout.shared]
        self._factor, not_positive = dpotrf(scaled.T, lower=True, clean=False)
        self._scaled, self._positive = scaled, not not_positive
        self.convex = self._positive and (self._locals is None or self._locals.convex)

    def __call__(self, sides: Floats, *, leave_saddle: bool = False) -> Floats:
        """Solve for right-hand sides of the shape (parameters, any)."""
        layout, shared = self._layout, sides[self._layout.shared]
        if self._locals is None:
            solution = np.empty_like(sides)
            solution[layout.shared] = self._solve(shared, leave_saddle)
            return solution
        local = layout.take_local(sides)
        solution = self._solve(self._locals.reduce(shared, local), leave_saddle)
        return layout.join(solution, self._locals.expand(solution, local))

    def _solve(self, sides: Floats, leave_saddle: bool) -> Floats:
        sides = sides * self._unit
        if self._positive:
            return dpotrs(self._factor, sides, lower=True)[0] * self._unit
        curvatures, axes = np.linalg.eigh(self._scaled)
        curvatures, slopes = curvatures[:, None], axes.T @ sides
        lengths = np.abs(slopes) / np.maximum(np.abs(curvatures), _FLAT)
        if leave_saddle:  # even where it has no slope
            lengths = np.where(curvatures < -1e-3, np.maximum(lengths, 0.1), lengths)
        return axes @ np.copysign(lengths, slopes) * self._unit
