"""The uncertainties that a config's [variations] sizes, as items of the list."""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

from ..settings import Variations
from ..states.bbll.defaults import SHOWER_NUISANCES
from .generator_weights import ShowerWeights
from .items import Item, Shift, Weight
from .tools import noise


def uncertainties(sizes: Variations) -> list[Item]:
    """Return a nuisance for each size that is not zero."""

    def jets_scaled(factor: float) -> Any:
        return lambda events: {"jets": events.jets * factor}

    def masses_smeared(events: ak.Array) -> Any:
        factor = np.exp(sizes.jet_mass_resolution * noise(events.jets))
        return {"jets": ak.with_field(events.jets, events.jets.mass * factor, "mass")}

    def jets_smeared(events: ak.Array) -> Any:
        # Doubled jets have other random numbers than those that smear the masses.
        return {"jets": events.jets * np.exp(sizes.jet_energy_resolution * noise(events.jets * 2))}

    def met_smeared(events: ak.Array) -> Any:
        x = events.met.px + sizes.met_resolution_gev * noise(events.met)
        y = events.met.py + sizes.met_resolution_gev * noise(events.met * 2)
        return {"met": ak.zip({"pt": np.hypot(x, y), "phi": np.arctan2(y, x)})}

    def mistags_scaled(factor: float) -> Any:
        """Mistags are rare, so the jets that escape one hardly change the weight."""
        return lambda events: factor ** ak.sum(events.jets.tagged & ~events.jets.true_b, axis=1)

    def efficiency_scaled(factor: float) -> Any:
        """Return how much likelier an event's tags are, if b jets are tagged that much more."""
        missed = (1 - sizes.b_tag_efficiency * factor) / (1 - sizes.b_tag_efficiency)

        def ratio(events: ak.Array) -> ak.Array:
            is_tagged = events.jets.tagged[events.jets.true_b]
            return ak.prod(ak.where(is_tagged, factor, missed), axis=1)

        return ratio

    items: list[Item] = []
    if size := sizes.jet_energy_scale:
        items.append(Shift("jes", up=jets_scaled(1 + size), down=jets_scaled(1 - size)))
    if sizes.jet_mass_resolution:
        items.append(Shift("jmr", up=masses_smeared))
    if sizes.jet_energy_resolution:
        items.append(Shift("jer", up=jets_smeared))
    if sizes.met_resolution_gev:
        items.append(Shift("met_resolution", up=met_smeared))
    if size := sizes.mistag:
        items.append(Weight("mistag", up=mistags_scaled(1 + size), down=mistags_scaled(1 - size)))
    if size := sizes.b_tag:
        items.append(
            Weight("btag", up=efficiency_scaled(1 + size), down=efficiency_scaled(1 - size))
        )
    if sizes.shower:
        items += (ShowerWeights(name, vary=kind) for kind, name in SHOWER_NUISANCES.items())
    return items
