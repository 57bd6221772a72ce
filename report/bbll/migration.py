"""Brings the results of earlier releases to today's format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...processors.result import Plot


def plots_before_format_3(cuts: Mapping[str, Any]) -> dict[str, Plot]:
    """They had seven histograms, with their cuts in the config and their edges in the file."""
    jet_pt = max(cuts["b_jet_pt"], cuts["jet_pt"])
    lepton_pt = max(cuts["second_lepton_pt"], cuts["lepton_pt"])
    plots = {
        "b_jet_pt": Plot("Second b jet pT [GeV]", (), "two_b_jets", above=jet_pt),
        "second_lepton_pt": Plot("Second lepton pT [GeV]", (), "two_leptons", above=lepton_pt),
        "met": Plot("Missing pT [GeV]", (), "met", above=cuts["met"] or None),
        "dr_ll": Plot("ΔR(ℓ, ℓ)", (), "dr_ll", below=cuts["dr_ll"]),
        "dr_bb": Plot("ΔR(b, b)", (), "dr_bb", below=cuts["dr_bb"]),
        "m_ll": Plot("m(ℓℓ) [GeV]", (), "m_ll", below=cuts["m_ll"]),
        "m_bb": Plot("m(bb) [GeV]", (), "m_bb", *cuts["m_bb"]),
    }
    return {f"n_minus_1/{name}": plot for name, plot in plots.items()}
