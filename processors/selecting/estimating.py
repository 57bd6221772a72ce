"""Takes a chunk's events of an `Estimate` through the list, as if they had been selected."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..definition.estimates import changed_cuts, finding_list, selecting_list
from ..definition.items import Estimate
from ..definition.resolved import Definition
from ..result import Events, in_control, nominal_name
from .chunk import ChunkSelector, Mask, Outcome

#: Gives the selector of another list for the same chunk.
Select = Callable[[Definition], ChunkSelector]


def _in_region(selector: ChunkSelector, name: str, select: Select) -> Mask:
    """Return which events lie in a control region. They are taken in the usual order."""
    definition = selector.definition
    is_taken, numbers = selector.places()
    inside = {each.name: numbers == n for n, each in enumerate(definition.regions, start=1)}
    is_taken |= numbers > 0
    for region in (each for each in reversed(definition.regions) if each.replaces):
        inside[region.name] = (select(definition.replaced[region.name]).places()[1] > 0) & ~is_taken
        is_taken |= inside[region.name]
    return np.asarray(inside[name])


def estimated(
    estimate: Estimate, selector: ChunkSelector, events: Mapping[str, Events], select: Select
) -> Outcome:
    """Return the estimate's part of a chunk, in which the list itself has found `events`."""
    definition = selector.definition
    finder = replace(selector, definition=finding_list(definition, estimate))
    is_member = _in_region(finder, estimate.region, select)
    # An event that is selected, or in any other region, never counts here too.
    selected, controls = events["nominal"], events[in_control("nominal")]
    number = 1 + [region.name for region in definition.regions].index(estimate.region)
    is_member[np.asarray(selected.entry) - selector.start] = False
    is_member[np.asarray(controls.entry) - selector.start] = controls.region == number

    own = select(selecting_list(definition, estimate, selector.process))
    objects = replace(own.objects, excluded=~is_member)
    sums, tables, record = replace(own, objects=objects, process=()).run()
    # Its events lie elsewhere in the variables of the changed cuts, and tell nothing of them.
    unknown = tuple(map(definition.n_minus_1_name, changed_cuts(definition, estimate)))
    for name in (name for name in sums if nominal_name(name).endswith(unknown)):
        sums[name] = np.zeros_like(sums[name])
    record |= {name: fills[:, :0] for name, fills in record.items() if name.endswith(unknown)}
    return sums, tables, record
