"""Arranges samples and modifiers into the sparse tables of `Rates`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array

from ...arrays import Floats, Indices
from ...errors import StatsError
from ..arrow import MAX_TABLE_SIZE, Layout
from ..interpolation import NormInterpolation
from ..rates import Rates, Shifts
from .parameters import Parameters, Places
from .schema import Channels, SampleEntry

#: The events that a bin without background gets. Its data can then be fitted at μ = 0, and they
#: pull the background's nuisances as they would for any small yield.
_TRACE_OF_BACKGROUND = 1e-9
#: In multiplications: the extra NumPy calls that local parameters bring to each step of a fit.
_COST_OF_LOCALS = 1e6
#: Up to this many entries, a full matrix is quicker to make and to apply than a sparse one.
_SMALL_MATRIX = 12_000


@dataclass(frozen=True)
class _Placed:
    channel: str
    sample: SampleEntry
    bins: Indices
    cells: slice
    #: (per-bin modifiers, bins): their parameters.
    per_bin: Indices


def _place(channels: Channels, places: Places, poi: int) -> list[_Placed]:
    """Every channel gets a background, without a name if it had none."""
    placed, bins, cells = [], np.arange(0), slice(0, 0)
    for channel, samples in channels.items():
        size = len(samples[0].nominal)
        bins = np.arange(size) + (bins[-1] + 1 if len(bins) else 0)
        if all(any(places.first[name] == poi for name, _ in s.modifiers) for s in samples):
            samples = [*samples, SampleEntry.empty(size)]
        for sample in samples:
            cells = slice(cells.stop, cells.stop + size)
            firsts = np.array([places.in_channel[n, channel] for n in sample.per_bin], np.intp)
            placed.append(_Placed(channel, sample, bins, cells, firsts[:, None] + np.arange(size)))
    return placed


def _slots_worth_having(bins: int, shared: Floats) -> int:
    """Count the slots that make a step cheapest, given what stays shared with 0, 1, 2… slots."""
    slots = np.arange(len(shared))
    cost = (bins * (1 + slots) + shared) * shared**2 + 10 * bins * slots**2 * (shared + slots)
    return int(np.argmin(cost + _COST_OF_LOCALS * (slots > 0)))


def _local_parameters(placed: list[_Placed], parameters: Parameters) -> Indices:
    """(slots, bins): parameters that act on that bin alone, or −1."""
    size, bins = len(parameters.names), int(placed[-1].bins[-1]) + 1
    uses = np.unique(np.concatenate([(each.per_bin * bins + each.bins).ravel() for each in placed]))
    own, their_bins = np.divmod(uses, bins)
    alone = (np.bincount(own)[own] == 1) & (own != parameters.poi)
    order = np.argsort(their_bins[alone], kind="stable")
    own, their_bins = own[alone][order], their_bins[alone][order]
    slot = np.arange(len(own)) - np.searchsorted(their_bins, their_bins)

    shared = size - np.append(0.0, np.cumsum(np.bincount(slot)))
    chosen = _slots_worth_having(bins, shared)
    require_tractable(bins * (1 + chosen), int(shared[chosen]) + chosen, bins, size)
    local, kept = np.full((chosen, bins), -1), slot < chosen
    local[slot[kept], their_bins[kept]] = own[kept]
    return local


def require_tractable(rows: int, columns: int, bins: int, parameters: int) -> None:
    """A small file can describe a model that fills any memory."""
    if max(rows, columns) * columns > MAX_TABLE_SIZE:
        raise StatsError(
            f"{bins} bins and {parameters} parameters need a table "
            f"larger than the limit of {MAX_TABLE_SIZE:,} entries"
        )


def _shifts(
    placed: list[_Placed], places: Places, column: Indices, rows: tuple[Indices, Indices]
) -> Shifts:
    """`column` numbers the histosys parameters, and `rows` are each cell's bin and block."""
    width, columns = int(column.max()) + 1, []
    for each in placed:
        own = column[[places.first[name] for name in each.sample.histosys]].astype(np.int32)
        columns.append(np.concatenate([own, own + width] * len(each.bins)))
    lengths = np.repeat([2 * len(p.sample.histosys) for p in placed], [len(p.bins) for p in placed])
    values = np.concatenate([each.sample.shifts.ravel() for each in placed])
    starts, flat = np.append(0, np.cumsum(lengths)).astype(np.int32), np.concatenate(columns)

    def summed_by(row: Indices) -> csc_array | Floats:
        index = np.repeat(row.astype(np.int32) * 2 * width, lengths) + flat
        shape = (int(row.max()) + 1) * 2 * width, len(row)
        if shape[0] * shape[1] > _SMALL_MATRIX:
            return csc_array((values, index, starts), shape)
        full = np.zeros(shape)
        full[index, np.repeat(np.arange(len(row)), lengths)] = values
        return full

    by_cell = csr_array((values, flat, starts), (len(lengths), 2 * width))
    return Shifts(by_cell, *map(summed_by, rows))


def rates_of(channels: Channels, parameters: Parameters, places: Places) -> Rates:
    placed, size = _place(channels, places, parameters.poi), len(parameters.names)
    local = _local_parameters(placed, parameters)
    slot = np.full(size + 1, -1)
    slot[local] = np.arange(len(local))[:, None]
    slot, bin_of_cell = slot[:-1], np.concatenate([each.bins for each in placed])

    # Those that only multiply come first and those that only shift last: both kinds are slices.
    shifting = {name for each in placed for name in each.sample.histosys}
    only_shifting = shifting.difference(*(each.sample.normsys for each in placed))
    rank = np.zeros(size, int)
    for names in shifting, only_shifting:
        rank[[places.first[name] for name in names]] += 1
    shared = np.flatnonzero(slot < 0)
    shared = shared[np.argsort(rank[shared], kind="stable")]
    column = np.full(size, -1)
    column[shared] = np.arange(len(shared))

    # A sample is one block, unless a shared parameter multiplies only one of its bins.
    blocks = [len(each.bins) if (slot[each.per_bin] < 0).any() else 1 for each in placed]
    require_tractable(sum(blocks), len(shared), local.shape[1], size)
    factor_index = np.full((sum(blocks), len(shared) - len(only_shifting)), -1)
    block_of_cell = np.empty_like(bin_of_cell)
    local_index = np.full((len(local), len(bin_of_cell)), -1)
    norms: dict[tuple[int, float, float], int] = {}
    for each, count, first in zip(placed, blocks, np.cumsum([0, *blocks]), strict=False):
        entries = {places.first[name]: places.first[name] for name in each.sample.factors}
        for name, sides in each.sample.normsys.items():
            own = places.first[name]
            entries[own] = size + norms.setdefault((own, *sides), len(norms))
        factor_index[first : first + count, column[list(entries)]] = list(entries.values())
        offsets = np.arange(len(each.bins))
        block_of_cell[each.cells] = first + offsets % count
        for per_bin in each.per_bin:
            inside = slot[per_bin] >= 0
            mine, others = per_bin[inside], per_bin[~inside]
            local_index[slot[mine], each.cells.start + offsets[inside]] = mine
            factor_index[first + offsets[~inside], column[others]] = others

    nominal: Floats = np.concatenate([each.sample.nominal for each in placed])
    is_background = ~(factor_index == parameters.poi).any(axis=1)[block_of_cell]
    without_background = np.bincount(bin_of_cell, np.abs(nominal) * is_background) == 0
    norm_parameters, norm_up, norm_down = np.array(list(norms), dtype=float).reshape(-1, 3).T
    shift_column = np.where(rank > 0, column - (len(shared) - len(shifting)), -1)
    return Rates(
        layout=Layout(size, shared, local),
        bin_of_cell=bin_of_cell,
        block_of_cell=block_of_cell,
        nominal=nominal + _TRACE_OF_BACKGROUND * is_background * without_background[bin_of_cell],
        shifts=_shifts(placed, places, shift_column, (bin_of_cell, block_of_cell)),
        norm=NormInterpolation(norm_up, norm_down),
        norm_parameters=norm_parameters.astype(np.intp),
        factor_index=factor_index,
        local_index=local_index,
        without_background=without_background,
        samples={(p.channel, p.sample.name): p.cells for p in placed if p.sample.name},
    )
