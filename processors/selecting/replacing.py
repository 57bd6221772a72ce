"""Adds the control regions that other items select to what the list itself has selected."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..result import in_control, reweighted_name, varied_name
from .chunk import ChunkSelector, Outcome
from .histograms import ALL_VARIED


def _with_candidates(
    record: dict[str, NDArray[Any]], own: dict[str, NDArray[Any]], histograms: list[str]
) -> dict[str, NDArray[Any]]:
    """Join two records of candidates, so that a repeated event is found in a region too."""
    if "entry" not in record:
        return {"fingerprint": np.union1d(record["fingerprint"], own["fingerprint"])}
    is_new = ~np.isin(own["entry"], record["entry"])
    joined = {
        name: np.concatenate([record[name], own[name][is_new]])
        for name in ("fingerprint", "number", "entry")
    }
    order = np.argsort(joined["entry"])
    places = order[np.searchsorted(joined["entry"][order], own["entry"])]
    for name in histograms:
        candidate, bins = own[f"fills/{name}"]
        joined[f"fills/{name}"] = np.array([places[candidate], bins], np.int32)
    return record | joined


def with_region(outcome: Outcome, selector: ChunkSelector, number: int) -> Outcome:
    """Add the selector's one region, as the region of this number. No event is counted twice."""
    sums, events, record = outcome
    taken: dict[str, Any] = {
        name: np.concatenate([np.asarray(each.entry) for each in (own, events[in_control(name)])])
        for name, own in events.items()
        if in_control(name) in events
    }
    own_sums, inside, own_record = selector.run_region(taken)
    if selector.branches.losses.came_late:
        own_sums, inside, own_record = selector.run_region(taken)
    for name in map(in_control, taken):
        numbers = np.full(len(inside[name].weight), number, np.int16)
        inside[name] = events[name].joined(replace(inside[name], region=numbers))
    histograms = [each.name for each in selector.definition.histograms]
    record = _with_candidates(record, own_record, histograms)
    columns = range(len(selector.hypotheses))
    names = [*histograms, *(reweighted_name(name, c) for name in histograms for c in columns)]
    names += own_sums.keys() & {varied_name(name, ALL_VARIED) for name in histograms}
    return sums | {name: own_sums[name] for name in names}, events | inside, record
