# Appended to Delphes' own delphes_card_ATLAS_PileUp.tcl: the changes of arXiv:2005.11086, Sec. II.
# Delphes ignores a second `module` block, so each setting goes by its full name.

set PileUpMerger::MeanPileUp 100

set FastJetFinder::ParameterR 0.4
# Below the 20 GeV of an accepted jet, to leave room for a jet energy variation.
set FastJetFinder::JetPTMin $jet_pt
set JetPileUpSubtractor::JetPTMin $jet_pt

set BTagging::EfficiencyFormula {$tag_rates}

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

foreach unused {TrackSmearing NeutralTowerMerger NeutrinoFilter GenJetFinder GenMissingET
                TauTagging ScalarHT TreeWriter} {
  set kept {}
  foreach name $$ExecutionPath {
    if {$$name != $$unused} {add kept $$name}
  }
  set ExecutionPath $$kept
}
