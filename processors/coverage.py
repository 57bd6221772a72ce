"""Refuses cuts that reach beyond what a skimmed sample holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from processors.settings import SelectionSettings

_EXACT = ("jet_eta", "lepton_eta", "lepton_pt", "b_tag_bit")


def gaps(coverage: Mapping[str, Any], settings: SelectionSettings) -> Iterator[str]:
    """One sentence for each cut that the sample cannot answer, its variations included."""
    cuts, shift = settings.cuts, settings.variations.jet_energy_scale
    for name in _EXACT:
        if getattr(cuts, name) != coverage[name]:
            yield f"{name} = {getattr(cuts, name):g}, but it was made for {coverage[name]:g}"
    lowest = {
        "jet_pt": (cuts.jet_pt, coverage["jet_pt"] * (1 + shift)),
        "b_jet_pt": (max(cuts.b_jet_pt, cuts.jet_pt), coverage["b_jet_pt"] * (1 + shift)),
        "photon_pt": (cuts.photon_pt, coverage["photon_pt"]),
        "leading_lepton_pt": (
            max(cuts.leading_lepton_pt, cuts.second_lepton_pt),
            coverage["leading_lepton_pt"],
        ),
        "second_lepton_pt": (cuts.second_lepton_pt, coverage["second_lepton_pt"]),
        "m_bb": (cuts.m_bb[0], coverage["m_bb"][0] * (1 + shift)),
    }
    highest = {name: (getattr(cuts, name), coverage[name]) for name in ("dr_ll", "dr_bb", "m_ll")}
    highest["m_bb"] = (cuts.m_bb[1], coverage["m_bb"][1] * (1 - shift))
    for name, (cut, bound) in lowest.items():
        if cut < bound:
            yield f"{name} goes down to {cut:g}, but it covers only {bound:g} and above"
    for name, (cut, bound) in highest.items():
        if cut > bound:
            yield f"{name} goes up to {cut:g}, but it covers only {bound:g} and below"
