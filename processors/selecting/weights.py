"""Applies the `Weight` items."""

from __future__ import annotations

from collections.abc import Sequence

import awkward as ak
import numpy as np
from coffea.analysis_tools import Weights

from ..definition.generator_weights import MemberWeights
from ..definition.items import Weight
from .evaluating import finite_values_of
from .kinematics import Array


def corrected(weights: Sequence[Weight], events: ak.Array, generated: Array) -> Array:
    """Return the generator's weights times every nominal factor."""
    for each in weights:
        if each.nominal:
            generated = generated * finite_values_of(each, each.nominal, events)
    return generated


def varied(weights: Sequence[Weight], events: ak.Array, generated: Array) -> dict[str, Array]:
    """Return the weights under each variation, with its factor in place of the nominal one."""
    if not len(events):
        return {name: generated for each in weights for name in each.sides}
    total = Weights(len(events), storeIndividual=True)
    total.add("generator weight", generated)
    for each in weights:
        if each.nominal:
            total.add(each.name, finite_values_of(each, each.nominal, events))
    # Weights' own variations divide by the nominal factor, which may be zero.
    found: dict[str, Array] = {}
    for each in weights:
        others = np.asarray(total.partial_weight(exclude=[each.name]))
        found |= {name: others * factor for name, factor in _sides(each, events).items()}
    return found


def _sides(weight: Weight, events: ak.Array) -> dict[str, Array]:
    if isinstance(weight, MemberWeights):
        return weight.factors(events)
    return {name: finite_values_of(weight, each, events) for name, each in weight.sides.items()}
