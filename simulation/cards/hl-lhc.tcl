# Appended to Delphes' own delphes_card_HLLHC.tcl: particle-flow jets for its calorimeter ones.

set JetEnergyScale::InputArray FastJetFinder04/jets
# Below the 20 GeV of an accepted jet, to leave room for a jet energy variation.
set JetPTMin 15

# What 200 pile-up collisions do, as benchmarks/pile_up.py measures it.
set PileUpJetPT 8
set PileUpTailShare 0.1
set PileUpTailWidth 2.6
# The noise lifts softer jets above the threshold.
set FastJetFinder04::JetPTMin 10

# The rest saves time.
set FastJetFinder04::ComputeNsubjettiness 0
set FastJetFinder04::ComputeSoftDrop 0
dropModules {Calorimeter ChargedHadronFilter NeutrinoFilter GenMissingET JetFlavorAssociation
             TauTagging ScalarHT GenJetFinder
             GenJetFinder02 GenJetFinder04 GenJetFinder08 GenJetFinder15
             FastJetFinder02 FastJetFinder08 FastJetFinder15
             CaloJetFinder02 CaloJetFinder04 CaloJetFinder08 CaloJetFinder15
             TrackJetFinder02 TrackJetFinder04 TrackJetFinder08 TrackJetFinder15}
