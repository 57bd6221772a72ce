"""Products of tall matrices with narrow ones, which are most of the network's arithmetic.

At these shapes torch's library can take twice as long. Each row of a result is also worked out
by the same steps here, wherever it stands in its batch.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from ...common.compiling import compiled
from ...common.lanes import WIDTH, Lanes, if_less, load, store

Floats = NDArray[np.float32]


def aligned(rows: int, width: int) -> Floats:
    """Return an empty array that starts on a cache line, as torch's do and numpy's need not."""
    return torch.empty(rows, width, dtype=torch.float32).numpy()


def widened(matrix: Floats) -> Floats:
    """Return a copy with columns of zeros added, so that each row fills whole lanes."""
    rows, width = matrix.shape
    wide = aligned(rows, width + -width % WIDTH)
    wide[:, :width], wide[:, width:] = matrix, 0
    return wide


def product(
    rows: Floats, wide: Floats, plus: Floats | None = None, least: float = -np.inf
) -> Floats:
    """Return max(rows @ wide + plus, least). `plus` has one row or all, and is widened too."""
    if rows.shape[1] != len(wide):
        raise ValueError(f"cannot multiply matrices of shapes {rows.shape} and {wide.shape}")
    result = aligned(len(rows), wide.shape[1])
    plus = np.zeros((1, wide.shape[1]), np.float32) if plus is None else plus
    _multiply(rows, wide, plus, least, result)
    return result


@compiled()
def _first(plus: Floats, row: int, blocks: int, block: int) -> Lanes:
    return load(plus, (row if len(plus) > blocks else 0) * blocks + block)


@compiled()
def _multiply(rows: Floats, wide: Floats, plus: Floats, least: np.float32, result: Floats) -> None:
    blocks, last = wide.shape[1] // WIDTH, len(rows) - 1
    wide, plus = wide.reshape(-1, WIDTH), plus.reshape(-1, WIDTH)
    result = result.reshape(-1, WIDTH)
    # The sums of six rows fit into the registers of any processor. The last row may come up again.
    for a in range(0, len(rows), 6):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        e, f = min(a + 4, last), min(a + 5, last)
        for block in range(blocks):
            of_a, of_b = _first(plus, a, blocks, block), _first(plus, b, blocks, block)
            of_c, of_d = _first(plus, c, blocks, block), _first(plus, d, blocks, block)
            of_e, of_f = _first(plus, e, blocks, block), _first(plus, f, blocks, block)
            for k in range(rows.shape[1]):
                factors = load(wide, k * blocks + block)
                of_a, of_b = of_a + rows[a, k] * factors, of_b + rows[b, k] * factors
                of_c, of_d = of_c + rows[c, k] * factors, of_d + rows[d, k] * factors
                of_e, of_f = of_e + rows[e, k] * factors, of_f + rows[f, k] * factors
            for row, sums in (a, of_a), (b, of_b), (c, of_c), (d, of_d), (e, of_e), (f, of_f):
                store(result, row * blocks + block, if_less(sums, least, least, sums))


# One version takes `rows` in any layout. numba would otherwise compile three.
_multiply.compile("(f4[:, :], f4[:, ::1], f4[:, ::1], f4, f4[:, ::1])")
_multiply.disable_compile()
