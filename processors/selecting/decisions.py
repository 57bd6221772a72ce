"""Which cuts each candidate passes, and which region it falls in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..definition.items import Cut
from ..definition.resolved import Definition
from ..readers.not_numbers import Losses
from .evaluating import condition_of, values_of


@dataclass(frozen=True)
class Decisions:
    #: Each cut's variable, by the cut's name.
    values: dict[str, NDArray[Any]]
    #: (rows of the cutflow after the first, candidates)
    passed: NDArray[np.bool_]
    #: Passes every cut.
    selected: NDArray[np.bool_]
    #: As `Events.region`. One that is not selected is in a control region, or in none.
    region: NDArray[np.int16]
    #: Fails a cut because the file holds NaN, so that it belongs on neither side of that cut.
    lost: NDArray[np.bool_]
    #: By the number of each of the `late_regions`: whether the candidate may yet be in it.
    possible: dict[int, NDArray[np.bool_]]

    def may_be_in(self, number: int) -> NDArray[np.bool_]:
        """Return the candidates that are in this region, or that only their score can rule out."""
        return self.possible.get(number, self.region == number)


def apply_cut(cut: Cut, events: ak.Array) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    if cut.above is None and cut.below is None:
        values = passed = condition_of(cut, cut.variable, events)
    else:
        values, passed = values_of(cut, cut.variable, events), np.ones(len(events), bool)
        # In float64, or a bound would be rounded to the precision of the values.
        if cut.above is not None:
            passed &= values > np.float64(cut.above)
        if cut.below is not None:
            passed &= values < np.float64(cut.below)
    return values, passed & condition_of(cut, cut.also, events) if cut.also else passed


def decide(definition: Definition, events: ak.Array, losses: Losses) -> Decisions:
    names, values = definition.rows[1:], {}
    passed = np.ones((len(names), len(events)), bool)
    for cut in definition.cuts:
        values[cut.name], passed[names.index(cut.name)] = apply_cut(cut, events)
    allowed = losses.allowed(names, ak.to_numpy(events.entry))
    passed, lost = passed & allowed, ~allowed[-1]
    selected, region = np.logical_and.reduce(passed), np.zeros(len(events), np.int16)
    possible = {}
    for number, each in enumerate(definition.regions, start=1):
        if each.replaces:
            continue  # another list selects it
        held = [name not in each.inverts for name in names]
        inside = passed[held].all(axis=0) & ~selected & ~lost if each.inverts else selected
        rows = np.flatnonzero(inside)
        if each.where and str(each) not in definition.read_score:
            rows = rows[condition_of(each, each.where, events[rows])]
        if each.name in definition.late_regions:
            possible[number] = np.isin(np.arange(len(events)), rows)
        else:
            region[rows] = number
    return Decisions(values, passed, selected, region, lost, possible)
