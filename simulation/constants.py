"""The physics numbers of the simulation. Cross sections stand in the process definitions."""

BEAM_ENERGY_GEV = 7000

#: e, μ, τ (Particle Data Group).
W_TO_LEPTON = (0.1071, 0.1063, 0.1138)
#: Higgs values are the LHC Higgs Working Group's, for m_h = 125 GeV.
BRANCHING = {"h_bb": 0.5824, "h_ww": 0.2137, "w_lv": sum(W_TO_LEPTON)}

#: The chance to be b-tagged, by jet flavour; 0 stands for all others (arXiv:2005.11086, Sec. II).
TAG_RATE = {5: 0.75, 4: 0.1, 0: 0.01}

#: The loosest cuts that stored samples can answer, in the names of the `[selection]` config:
#: the wide selection, with a margin for the jet energy. Object definitions must match exactly,
#: since even a tighter one changes which jets lead and how many leptons there are.
COVERAGE = {
    "jet_eta": 2.5,
    "lepton_eta": 2.5,
    "lepton_pt": 10.0,
    "b_tag_bit": 0,
    "jet_pt": 17.0,
    "photon_pt": 10.0,
    "b_jet_pt": 27.0,
    "leading_lepton_pt": 25.0,
    "second_lepton_pt": 15.0,
    "dr_ll": 1.0,
    "dr_bb": 1.5,
    "m_ll": 65.0,
    "m_bb": [72.0, 165.0],
}
