// Writes detected events under Delphes' branch names.
#pragma once

#include "TTree.h"
#include "detector.h"

class Writer {
 public:
  Writer(const Pythia8::Info& info, const Detector& detector)
      : showers_(info.weightContainerPtr->weightsSimpleShower),
        tracks_(detector.trackBranch()), trackCone_(detector.trackCone()) {
    tree_.Branch("HardEvent", &hardEvent_);
    tree_.Branch("Weight", &weight_);
    tree_.Branch("WDecays", wDecays_, "WDecays[3]/I");
    for (std::string name : {"Jet", "Electron", "Muon", "Photon"}) bookMomentum(name);
    for (std::string leaf : {"Mass", "Flavor", "BTag"}) book("Jet." + leaf);
    for (std::string name : {"Electron", "Muon"}) book(name + ".Charge"), book(name + ".IsolationVarRhoCorr");
    for (std::string name : {"MissingET", "GenMissingET"}) book(name + ".MET"), book(name + ".Phi");
    if (!tracks_.empty()) bookMomentum(tracks_), book(tracks_ + ".Charge");
    for (int group = 1; group < showers_.nWeightGroups(); ++group) book(variation(group));
  }

  void write(const Pythia8::Pythia& pythia, int hardEvent, const Detected& found,
             const std::vector<bool>& tags, double weight) {
    for (auto& [name, column] : columns_) column.clear();
    hardEvent_ = hardEvent, weight_ = weight;
    for (size_t at = 0; at < tags.size(); ++at) {
      const Object& jet = found.sketch.jets[at];
      fill("Jet", jet);
      add("Jet.Mass", jet.p.mCalc()), add("Jet.Flavor", jet.id), add("Jet.BTag", tags[at]);
    }
    for (const Object& lepton : found.sketch.leptons) {
      std::string name = std::abs(lepton.id) == 11 ? "Electron" : "Muon";
      fill(name, lepton);
      add(name + ".Charge", lepton.id > 0 ? -1 : 1), add(name + ".IsolationVarRhoCorr", lepton.isolation);
    }
    for (const Object& photon : found.photons) fill("Photon", photon);
    fillTracks(found, tags);
    fillMissing("MissingET", found.sketch.invisible);
    fillMissing("GenMissingET", invisibleOf(pythia.event));
    for (int group = 1; group < showers_.nWeightGroups(); ++group)
      add(variation(group), showers_.getGroupWeight(group));
    countWDecays(pythia.process);
    tree_.Fill();
  }

 private:
  void book(const std::string& name) { tree_.Branch(name.c_str(), &columns_[name]); }
  void add(const std::string& name, double value) { columns_.at(name).push_back(value); }

  // Group 0 is the unvaried shower.
  std::string variation(int group) const { return "Shower." + showers_.getInitialName(group); }

  void bookMomentum(const std::string& name) {
    for (std::string leaf : {"PT", "Eta", "Phi"}) book(name + "." + leaf);
  }

  void fill(const std::string& name, const Object& object) {
    add(name + ".PT", object.pt), add(name + ".Eta", object.eta), add(name + ".Phi", object.phi);
  }

  void fillMissing(const std::string& name, const Pythia8::Vec4& momentum) {
    add(name + ".MET", momentum.pT()), add(name + ".Phi", momentum.phi());
  }

  // The b pair is made of tagged jets. Where too few are central, the leading ones stand in.
  static Objects possibleBJets(const Objects& jets, const std::vector<bool>& tags) {
    constexpr double kCentral = 2.5;
    Objects chosen;
    int missing = 2;
    for (size_t at = 0; at < jets.size(); ++at)
      if (tags[at]) chosen.push_back(jets[at]), missing -= std::abs(jets[at].eta) < kCentral;
    for (size_t at = 0; at < jets.size() && missing > 0; ++at)
      if (!tags[at] && std::abs(jets[at].eta) < kCentral) chosen.push_back(jets[at]), --missing;
    return chosen;
  }

  void fillTracks(const Detected& found, const std::vector<bool>& tags) {
    const Objects jets = possibleBJets(found.sketch.jets, tags);
    for (const Object& track : found.tracks)
      if (std::ranges::any_of(jets, [&](auto& jet) { return deltaR(track, jet) < trackCone_; }))
        fill(tracks_, track), add(tracks_ + ".Charge", track.id);
  }

  static Pythia8::Vec4 invisibleOf(const Pythia8::Event& event) {
    Pythia8::Vec4 sum;
    for (const auto& particle : event)
      if (particle.isFinal() && !particle.isVisible()) sum += particle.p();
    return sum;
  }

  void countWDecays(const Pythia8::Event& process) {
    std::fill_n(wDecays_, 3, 0);
    for (const auto& particle : process)
      if (particle.isLepton() && particle.isCharged() && process[particle.mother1()].idAbs() == 24)
        ++wDecays_[(particle.idAbs() - 11) / 2];
  }

  const Pythia8::WeightsSimpleShower& showers_;
  const std::string tracks_;
  const double trackCone_;
  TTree tree_{"Events", ""};
  int hardEvent_, wDecays_[3];
  double weight_;
  std::map<std::string, std::vector<float>> columns_;
};
