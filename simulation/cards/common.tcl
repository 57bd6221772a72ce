# Appended to every Delphes card. The variables are read by native/detector.h.

proc dropModules {unused} {
  global ExecutionPath
  foreach dropped $unused {
    set kept {}
    foreach name $ExecutionPath {
      if {$name != $dropped} {add kept $name}
    }
    set ExecutionPath $kept
  }
}
dropModules TreeWriter

# What is stored.
set JetEtaMax 100
set JetPTMin 0
set PhotonPTMin 10
set TrackPTMin 1
# Tracks are kept within this distance of a jet that could belong to the b pair.
set TrackCone 1.5
# Leptons that form a pair of one flavour below this mass are not reconstructed, as with a veto on
# conversions and J/psi. The Drell-Yan samples start here.
set PairMassMin 5
# 0: the card's MissingET. 1: the sum over accepted objects and tracks, in native/accepted_met.h.
set AcceptedMET 0

# For cards without pile-up: Gaussian noise on a jet's pT in GeV, and the share of events whose
# noise on the MET is wider than that of the others by the given factor.
set PileUpJetPT 0
set PileUpTailShare 0
set PileUpTailWidth 1
