"""The numbers and names that the presets start from. Any stage may import it: it is light.

Momenta and masses are in GeV, and all inequalities are strict.
"""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ....common.ranges import CLOSED, Threshold

#: The rows of the presets' cutflow. Those of campaigns come after `two_leptons`, and a user's last.
CUTS = ("all", "two_b_jets", "two_leptons", "met", "dr_ll", "dr_bb", "m_ll", "m_bb")
#: The two categories that the config's `categories` asks for.
SPLIT_NAMES = ("different_flavour", "same_flavour")
#: What `event_features` gives the network: the names of all the built-in variables.
FEATURE_COLUMNS = (
    "m_bb", "dr_bb", "pt_bb", "m_ll", "dr_ll", "pt_ll", "met", "dphi_ll_met", "dphi_bb_llmet",
    "mt_ll_met", "m_bbll", "pt_bbll", "dphi_bb_ll", "min_dr_bl", "min_m_bl", "minimax_m_bl",
    "pt_b2", "pt_l2", "n_jets", "same_flavour",
    "mt2_bl", "mt2_b", "mt2_l", "log_higgsness", "log_topness",
    "b1_mass_share", "b2_mass_share", "m_bb_massless", "z_bb", "z_ll", "dphi_bb", "dphi_ll",
    "max_eta_b", "dy_bb_ll", "y_bbll", "pt_ll_over_bb", "m_ll_share",
    "clean_met_along", "clean_met_across", "clean_mt_ll_met", "m_ll_collinear",
    "n_other_tags", "pt_j3", "ht_other", "min_dr_bb_j", "min_m_lj", "m_bb_radiated",
)  # fmt: skip
#: The built-in variables that are made of tracks.
TRACK_COLUMNS = (
    "pull_b1", "pull_b2", "n_tracks_b1", "n_tracks_b2", "width_b1", "width_b2",
    "n_between", "pt_between", "n_inner_ring", "pt_inner_ring", "n_outer_ring", "pt_outer_ring",
)  # fmt: skip
#: What a classifier gets of the tracks: nothing, nodes of the graph, those variables, or both.
TrackUse = Literal["none", "nodes", "variables", "both"]
#: The signal kept by the paper's working point: 0.0067 of 0.0105 fb (Table 1).
SIGNAL_EFFICIENCY = 0.64

#: Relative uncertainties of the backgrounds' cross sections.
CROSS_SECTION_UNCERTAINTIES = {
    # The largest background: β is its normalisation uncertainty.
    "tt": 0.0,
    # Rounded sizes of the scale and PDF uncertainties of NLO predictions.
    "tth": 0.10,
    "ttv": 0.15,
    "zh": 0.10,
    # Gluon fusion with two b jets is poorly known.
    "bbh": 0.50,
    # Leading order times an assumed K factor.
    "tw": 0.30,
    "llbj": 0.30,
    "tautaubb": 0.30,
    "jjllvv": 0.30,
}
#: What another colour reconnection does to tt̄ above the working point, from
#: benchmarks/colour_model.py. It is taken for each background whose b pair is mostly no boson's.
COLOUR_MODEL = dict.fromkeys(("tt", "tw", "llbj", "llj", "tautaubb", "jjllvv", "ttv", "bbh"), 0.17)
#: The nuisances that `[variations]` can add: those of the shower by what they vary, and one more.
SHOWER_NUISANCES = {kind: f"shower_{kind}" for kind in ("isr", "fsr", "hard", "quark_pair")}
INTERFERENCE = "tw_interference"
#: The results of those releases listed a size for each of these, whatever their processes were.
LISTED_UP_TO_0_7_0 = {"tt", "tw", "tth", "ttv", "llbj", "tautaubb", "jjllvv"}


@dataclass(frozen=True, config=CLOSED)
class Cuts:
    """The defaults are those of arXiv:2005.11086, Sec. II."""

    #: A jet counts only above this pT.
    jet_pt: Threshold = 20.0
    #: A jet counts only below this |η|.
    jet_eta: Threshold = 2.5
    #: A lepton counts only above this pT.
    lepton_pt: Threshold = 10.0
    #: A lepton counts only below this |η|.
    lepton_eta: Threshold = 2.5
    #: A photon counts only above this pT.
    photon_pt: Threshold = 25.0
    #: A photon counts only below this |η|.
    photon_eta: Threshold = 2.5
    #: The bit of Delphes' `Jet.BTag` that marks a b-tagged jet.
    b_tag_bit: Annotated[int, Field(ge=0, le=31)] = 0

    #: The least pT of both b jets.
    b_jet_pt: Threshold = 30.0
    #: The least pT of the harder lepton.
    leading_lepton_pt: Threshold = 25.0
    #: The least pT of the softer lepton.
    second_lepton_pt: Threshold = 25.0
    #: The least missing transverse momentum, or zero for no cut.
    met: Threshold = 20.0
    #: The largest distance ΔR between the leptons.
    dr_ll: Threshold = 1.0
    #: The largest distance ΔR between the b jets.
    dr_bb: Threshold = 1.3
    #: The largest mass of the lepton pair.
    m_ll: Threshold = 65.0
    #: The lowest and the highest mass of the b pair.
    m_bb: tuple[Threshold, Threshold] = (95.0, 140.0)
    #: The b pair: the two leading jets, which must be b-tagged, or the two leading b-tagged jets.
    b_jets: Literal["leading", "tagged"] = "leading"

    def __post_init__(self) -> None:
        if not self.m_bb[0] < self.m_bb[1]:
            raise ValueError(f"m_bb must be [low, high], not {list(self.m_bb)}")


#: Lower masses and wider b pairs would bring far more tt̄ than signal.
LOOSER = Cuts(second_lepton_pt=15.0, m_bb=(95.0, 150.0))
#: Keeps about eight times the signal of the paper's cuts, and leaves the rest to the network.
MEDIUM = Cuts(
    b_jets="tagged",
    b_jet_pt=25.0,
    leading_lepton_pt=20.0,
    second_lepton_pt=10.0,
    met=0.0,
    dr_ll=1.5,
    dr_bb=2.0,
    m_ll=75.0,
    m_bb=(80.0, 150.0),
)
