"""The built-in analysis: Sec. II of arXiv:2005.11086, with the thresholds of a preset.

Before the cuts, an event needs a b pair and exactly two leptons, of opposite charge.
"""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

from ..settings import Cuts, Variations
from . import variables as v
from .items import Axis, Cut, Item, Shift, Weight
from .tools import noise

#: These two N−1 histograms are named after their variable, and not after their cut.
PLOT_NAMES = {"two_b_jets": "b_jet_pt", "two_leptons": "second_lepton_pt"}


def cuts(at: Cuts) -> list[Cut]:
    return [
        Cut(
            "two_b_jets",
            v.pt_b2,
            above=max(at.b_jet_pt, at.jet_pt),
            axis=Axis.even(50, 0, 250, "Second b jet pT [GeV]"),
        ),
        Cut(
            "two_leptons",
            v.pt_l2,
            above=max(at.second_lepton_pt, at.lepton_pt),
            also=lambda events: events.l1.pt > at.leading_lepton_pt,
            axis=Axis.even(30, 0, 150, "Second lepton pT [GeV]"),
        ),
        Cut("met", v.met, above=at.met or -1, axis=Axis.even(25, 0, 500, "Missing pT [GeV]")),
        Cut("dr_ll", v.dr_ll, below=at.dr_ll, axis=Axis.even(50, 0, 5, "ΔR(ℓ, ℓ)")),
        Cut("dr_bb", v.dr_bb, below=at.dr_bb, axis=Axis.even(50, 0, 5, "ΔR(b, b)")),
        Cut("m_ll", v.m_ll, below=at.m_ll, axis=Axis.even(60, 0, 300, "m(ℓℓ) [GeV]")),
        Cut(
            "m_bb",
            v.m_bb,
            above=at.m_bb[0],
            below=at.m_bb[1],
            axis=Axis.even(80, 0, 400, "m(bb) [GeV]"),
        ),
    ]


def uncertainties(sizes: Variations) -> list[Item]:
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
        """How much likelier an event's tags become, if b jets are tagged that much more often."""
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
    return items
