# Appended to Delphes' CMS_PhaseII_200PU_v04.tcl: its PUPPI objects, and nothing that they do not need.

set PileUpMerger::PileUpFile MinBias.pileup

set ExecutionPath {
  PileUpMerger ParticlePropagator TrackMergerProp DenseProp DenseMergeTracks DenseTrackFilter
  ChargedHadronTrackingEfficiency ElectronTrackingEfficiency MuonTrackingEfficiency
  ChargedHadronMomentumSmearing ElectronEnergySmearing MuonMomentumSmearing TrackMerger
  ECal HCal PhotonEnergySmearing ElectronFilter TrackPileUpSubtractor NeutralEFlowMerger
  LeptonFilterNoLep LeptonFilterLep RunPUPPIBase RunPUPPIMerger RunPUPPI EFlowFilterPuppi
  PhotonFilter ElectronIsolation MuonIsolation PuppiMissingET FastJetFinderPUPPI
  JetEnergyScalePUPPI BTaggingPUPPILoose
}

# The leptons have passed no isolation cut and no identification.
set TreeWriter::Branch {
  JetEnergyScalePUPPI/jets Jet Jet
  ElectronIsolation/electrons Electron Electron
  MuonIsolation/muons Muon Muon
  PhotonFilter/photons Photon Photon
  PuppiMissingET/momentum MissingET MissingET
  TrackPileUpSubtractor/eflowTracks EFlowTrack Track
}
set ElectronIsolation::CandidateInputArray TrackPileUpSubtractor/electrons
set MuonIsolation::CandidateInputArray TrackPileUpSubtractor/muons
set PairMassMin 0

# With certain tags, each event is stored once.
set BTaggingPUPPILoose::EfficiencyFormula {5 1 0 0}
