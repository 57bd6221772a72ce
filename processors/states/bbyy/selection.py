"""The list of the preset bbyy: hh → bb̄γγ, fitted in the photons' mass."""

from __future__ import annotations

from functools import partial

import awkward as ak

from ...definition.items import Axis, Cut, Histogram, Item, Objects, Pick, Region, Shift
from ...definition.tools import noise
from .variables import VARIABLES, m_hh

#: The lower ends of the score's ranges, at low and at high m_hh. Light pairs seldom score high.
_SCORES = {"light": (0.0, 0.5, 0.7), "heavy": (0.0, 0.6, 0.8, 0.9)}
#: The self-coupling acts mostly on the pairs below this mass, in GeV.
_HEAVY = 350.0
_MASSES = Axis.even(22, 105, 160, "m(γγ) [GeV]")
_WIDER = Axis.even(26, 100, 165, _MASSES.label)
#: The relative uncertainty of a photon's energy, and the further smearing of it at +1σ.
_SCALE, _RESOLUTION = 0.003, 0.01


def _m_yy(events: ak.Array) -> ak.Array:
    return events.yy.mass


def _are_hard(events: ak.Array) -> ak.Array:
    """Apply thresholds that grow with the photons' mass, and so leave its spectrum smooth."""
    return (events.y1.pt > 0.35 * events.yy.mass) & (events.y2.pt > 0.25 * events.yy.mass)


def _is_in(least_score: float, is_heavy: bool, events: ak.Array) -> ak.Array:
    return (events.score >= least_score) & ((m_hh(events) > _HEAVY) == is_heavy)


def _smeared(events: ak.Array) -> dict[str, ak.Array]:
    return {"photons": events.photons * (1 + _RESOLUTION * noise(events.photons))}


#: The lowest scores come first, since an event goes to the last region that it fits.
REGIONS = [
    Region(
        f"{name}_{number}",
        partial(_is_in, least, name == "heavy"),
        fit=Histogram("m_yy", _m_yy, _MASSES),
    )
    for name, starts in _SCORES.items()
    for number, least in enumerate(starts)
]
ITEMS: list[Item] = [
    Objects("jets", pt=25, eta=2.5),
    Objects("leptons", pt=10, eta=2.5),
    # As nodes they would show the network their mass.
    Objects("photons", pt=25, eta=2.5, nodes=False),
    Pick("two_photons", ["y1", "y2"], of="photons", sum="yy"),
    Pick("two_b_jets", ["b1", "b2"], of="jets", where="tagged", sum="bb"),
    Cut("pt_photons", _are_hard),
    Cut("no_lepton", lambda events: ak.num(events.leptons) == 0),
    Cut("m_bb", VARIABLES["m_bb"], above=70, below=170, axis=Axis.even(30, 0, 300, "m(bb) [GeV]")),
    Cut("m_yy", _m_yy, above=_MASSES.edges[0], below=_MASSES.edges[-1], axis=_WIDER),
    *REGIONS,
    Shift(
        "photon_scale",
        up=lambda events: {"photons": events.photons * (1 + _SCALE)},
        down=lambda events: {"photons": events.photons * (1 - _SCALE)},
    ),
    Shift("photon_resolution", up=_smeared),
]
