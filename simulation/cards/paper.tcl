# Appended to Delphes' own delphes_card_ATLAS_PileUp.tcl: the changes of arXiv:2005.11086, Sec. II.
# Delphes ignores a second `module` block, so each setting goes by its full name.

set PileUpMerger::MeanPileUp 100

set FastJetFinder::ParameterR 0.4
# Below the 20 GeV of an accepted jet, to leave room for a jet energy correction and its variation.
set FastJetFinder::JetPTMin 15
set JetPileUpSubtractor::JetPTMin 15

# By flavour: b, c and all others.
set BTagging::EfficiencyFormula {5 0.75 4 0.1 0 0.01}

set ElectronIsolation::DeltaRMax 0.3
set ElectronIsolation::PTRatioMax 0.15
set MuonIsolation::DeltaRMax 0.3
set MuonIsolation::PTRatioMax 0.15
set PhotonIsolation::DeltaRMax 0.3
set PhotonIsolation::PTRatioMax 0.12

# The rest saves time. Only jets within |eta| < 2.5 are used, so ghosts can stop soon after.
set FastJetFinder::GhostEtaMax 3.1

# TrackSmearing only moves impact parameters, and angles by a few mrad.
set Calorimeter::TrackInputArray TrackMerger/tracks
set EFlowMergerAllTracks::InputArray {
  TrackMerger/tracks Calorimeter/eflowPhotons Calorimeter/eflowNeutralHadrons
}

dropModules {TrackSmearing NeutralTowerMerger NeutrinoFilter GenJetFinder GenMissingET TauTagging
             JetFlavorAssociation ScalarHT}

add TreeWriter::Branch TrackPileUpSubtractor/eflowTracks EFlowTrack Track

# See common.tcl.
set AcceptedMET 1
set JetEtaMax 2.5
