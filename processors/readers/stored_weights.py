"""What a file says of the weights that vary its generator: the scales, the PDF and the shower."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..cms.objects import POINT
from ..errors import InputError
from .generated import Generated, runs_of

if TYPE_CHECKING:
    from .trees import Tree

SCALE, PDF, SHOWER = "LHEScaleWeight", "LHEPdfWeight", "PSWeight"
#: In the tree `Runs`. Despite their names, they hold the mean of each weight.
_MEANS = {SCALE: "LHEScaleSumw", PDF: "LHEPdfSumw", SHOWER: "PSSumw"}
_FIRST_EVENTS, _AT_A_TIME = 1000, 100_000
_ENOUGH_FOR_THE_ORDER = 30


@dataclass(frozen=True)
class StoredWeights:
    """One branch of such weights."""

    #: How many each event has.
    count: int
    #: The median in the first events. Some samples have all their weights halved.
    median: float
    #: From the branch's title, which skims often lose: the LHAPDF number of the first PDF.
    first_pdf: int | None = None
    #: Early versions of NanoAOD have the shower's halved scales first. None if it is not known.
    has_halved_first: bool | None = None
    #: Of each weight, over all generated events. None if the file does not tell.
    means: Sequence[float] | None = None
    #: Whether `Runs` has given those, and not the stored events.
    is_from_runs: bool = False

    @property
    def unit(self) -> float:
        """The weight of an event that is not varied."""
        return float(2.0 ** np.round(np.log2(self.median))) if self.median > 0 else 1.0


def central_member(branch: str, count: int) -> int | None:
    """Return the place of the weight that varies nothing. An even number of them lacks it."""
    return {SCALE: 4, PDF: 0}.get(branch) if count % 2 else None


def as_table(weights: ak.Array, branch: str, count: int) -> NDArray[np.float64]:
    """Return a row for each event."""
    if weights.ndim > 1 and ak.any(ak.num(weights) != count):
        raise InputError(f"not all its events have {count} weights in {branch}")
    return np.asarray(ak.to_numpy(ak.ravel(weights)), np.float64).reshape(len(weights), count)


def _in_runs(
    tree: Tree, branch: str, found: StoredWeights, point: str | None
) -> list[float] | None:
    """Average the rows of `Runs`, each by its sum of weights."""
    runs = runs_of(tree)
    # NanoAODv6 ends these names in an underscore.
    for suffix in ("", "_") if point is None else (f"_{point}",):
        if all(name + suffix in runs for name in (_MEANS[branch], "genEventSumw")):
            sums, rows = (runs[name + suffix].array() for name in ("genEventSumw", _MEANS[branch]))
            sums, rows = np.asarray(sums[sums != 0], np.float64), rows[sums != 0]
            if not len(sums) or ak.any(ak.num(rows) != found.count):
                return None
            table = as_table(rows, branch, found.count)
            # Where a file was merged from several, a row may hold the sum of their means.
            central = central_member(branch, found.count)
            size = np.median(table, axis=1) if central is None else table[:, central]
            merged = np.maximum(np.round(size / found.unit), 1)
            if (central is None and (merged > 1).any()) or not np.isfinite(table).all():
                return None
            return list((sums / merged) @ table / sums.sum())
    return None


def _in_events(tree: Tree, branch: str, count: int, point: str | None) -> list[float] | None:
    weight, total = np.nan_to_num(tree.column("genWeight"), posinf=0, neginf=0), np.zeros(count)
    if point is not None and POINT + point in tree.names:
        weight = weight * (tree.column(POINT + point) != 0)
    for start in range(0, tree.entries, _AT_A_TIME):
        stop = min(start + _AT_A_TIME, tree.entries)
        table = as_table(tree.array(branch, start, stop), branch, count)
        total += weight[start:stop] @ np.where(np.isfinite(table), table, 1)
    return list(total / weight.sum(dtype=np.float64)) if weight.any() else None


def _has_halved_first(title: str, table: NDArray[np.float64]) -> bool | None:
    """Tell the order of the shower's weights from their title, or else from the events."""
    if stated := re.search(r"\[0\] is ISR=(\S+)", title):
        return stated[1] == "0.5"
    if len(table) < _ENOUGH_FOR_THE_ORDER:
        return None
    # The coupling changes faster at low scales. So in three events of four, halving the scale of
    # the final state's radiation changes the weight more than doubling it does.
    early, late = np.abs(np.log(table[:, [1, 3]].clip(min=1e-9))).T
    return bool(np.sum(early > late) > np.sum(early < late))


def stored_weights(
    tree: Tree, branch: str, generated: Generated | None, point: str | None, *, with_means: bool
) -> StoredWeights | None:
    """Describe a branch, or return None if the file lacks it or has left it empty."""
    if branch not in tree.names or not tree.entries:
        return None
    first = tree.array(branch, 0, min(tree.entries, _FIRST_EVENTS))
    if not (count := int(ak.max(ak.num(first))) if first.ndim > 1 else 1):
        return None
    title = str(getattr(tree.file[tree.path][tree.names[branch]], "title", ""))
    numbered = re.search(r"LHA IDs (\d+)", title)
    table = np.nan_to_num(as_table(first, branch, count), nan=1)
    found = StoredWeights(
        count,
        float(np.median(table)),
        int(numbered[1]) if numbered else None,
        _has_halved_first(title, table) if (branch, count) == (SHOWER, 4) else None,
    )
    if not (with_means and generated):
        return found
    if means := _in_runs(tree, branch, found, point):
        return replace(found, means=means, is_from_runs=True)
    if generated.is_whole:
        return replace(found, means=_in_events(tree, branch, count, point))
    return found
