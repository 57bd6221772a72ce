// Runs Delphes on a Pythia event, and writes the few columns that the analysis needs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ExRootAnalysis/ExRootConfReader.h"
#include "Pythia8/Pythia.h"
#include "TObjArray.h"
#include "TTree.h"
#include "classes/DelphesClasses.h"
#include "classes/DelphesFactory.h"
#include "modules/Delphes.h"

class Detector {
 public:
  Detector(const char* card, TTree& tree) : tree_(tree) {
    config_.ReadFile(card);
    delphes_.SetConfReader(&config_);
    all_ = delphes_.ExportArray("allParticles");
    stable_ = delphes_.ExportArray("stableParticles");
    partons_ = delphes_.ExportArray("partons");
    delphes_.InitTask();
    for (std::string field : {"PT", "Eta", "Phi"})
      for (std::string name : {"Jet", "Electron", "Muon", "Photon"}) book(name + "." + field);
    for (std::string name : {"Jet.Mass", "Jet.Flavor", "Jet.BTag", "Electron.Charge", "Muon.Charge"})
      book(name);
    for (std::string name : {"MissingET", "StockMissingET", "GenMissingET"})
      book(name + ".MET"), book(name + ".Phi");
  }

  void simulate(const Pythia8::Event& event) {
    delphes_.Clear();
    for (auto& [name, column] : columns_) column.clear();
    TLorentzVector neutrinos = load(event);
    delphes_.ProcessTask();

    for (const Candidate* jet : objects("UniqueObjectFinder/jets")) {
      fill("Jet", jet);
      columns_["Jet.Mass"].push_back(jet->Momentum.M());
      columns_["Jet.Flavor"].push_back(jet->Flavor);
      columns_["Jet.BTag"].push_back(jet->BTag);
    }
    for (auto [name, array] : {std::pair{"Electron", "electrons"}, {"Muon", "muons"}})
      for (const Candidate* lepton : objects(std::string("UniqueObjectFinder/") + array)) {
        fill(name, lepton);
        columns_[std::string(name) + ".Charge"].push_back(lepton->Charge);
      }
    for (const Candidate* photon : objects("UniqueObjectFinder/photons")) fill("Photon", photon);
    fillMissing("MissingET", -acceptedMomentum());
    fillMissing("StockMissingET", -objects("MissingET/momentum").at(0)->Momentum);
    fillMissing("GenMissingET", neutrinos);
    tree_.Fill();
  }

 private:
  void book(const std::string& name) { tree_.Branch(name.c_str(), &columns_[name]); }

  void fill(const std::string& name, const Candidate* object) {
    columns_[name + ".PT"].push_back(object->Momentum.Pt());
    columns_[name + ".Eta"].push_back(object->Momentum.Eta());
    columns_[name + ".Phi"].push_back(object->Momentum.Phi());
  }

  void fillMissing(const std::string& name, const TLorentzVector& momentum) {
    columns_[name + ".MET"].push_back(momentum.Pt());
    columns_[name + ".Phi"].push_back(momentum.Phi());
  }

  std::vector<Candidate*> objects(const std::string& array) {
    std::vector<Candidate*> found;
    for (TObject* object : *delphes_.ImportArray(array.c_str()))
      found.push_back(static_cast<Candidate*>(object));
    return found;
  }

  // Hands the event to Delphes, and returns the momentum of its neutrinos.
  TLorentzVector load(const Pythia8::Event& event) {
    TLorentzVector neutrinos;
    for (const auto& particle : event) {
      bool parton = particle.idAbs() <= 5 || particle.id() == 21;
      if (!particle.isFinal() && !parton) continue;
      Candidate* candidate = delphes_.GetFactory()->NewCandidate();
      candidate->PID = particle.id();
      candidate->Status = particle.statusHepMC();
      candidate->Charge = particle.chargeType() / 3;
      candidate->Mass = particle.m();
      candidate->Momentum.SetPxPyPzE(particle.px(), particle.py(), particle.pz(), particle.e());
      candidate->Position.SetXYZT(particle.xProd(), particle.yProd(), particle.zProd(),
                                  particle.tProd());
      all_->Add(candidate);
      (parton ? partons_ : stable_)->Add(candidate);
      if (particle.isFinal() && !particle.isVisible()) neutrinos += candidate->Momentum;
    }
    return neutrinos;
  }

  // Eq. 4 of arXiv:2005.11086: accepted objects, and the primary vertex's unused tracks.
  TLorentzVector acceptedMomentum() {
    auto accepted = [&](const char* array, double minPt) {
      auto found = objects(array);
      std::erase_if(found, [&](const Candidate* object) {
        return object->Momentum.Pt() <= minPt || std::abs(object->Momentum.Eta()) >= 2.5;
      });
      return found;
    };
    auto near = [](const Candidate* track, const std::vector<Candidate*>& others, double radius) {
      return std::ranges::any_of(others, [&](const Candidate* other) {
        return track->Momentum.DeltaR(other->Momentum) < radius;
      });
    };
    auto jets = accepted("UniqueObjectFinder/jets", 20.);
    auto photons = accepted("UniqueObjectFinder/photons", 25.);
    auto leptons = accepted("UniqueObjectFinder/electrons", 10.);
    for (Candidate* muon : accepted("UniqueObjectFinder/muons", 10.)) leptons.push_back(muon);

    TLorentzVector sum;
    for (const auto& group : {jets, photons, leptons})
      for (const Candidate* object : group) sum += object->Momentum;
    for (const Candidate* track : accepted("TrackPileUpSubtractor/eflowTracks", 0.4)) {
      // Jets are made of calorimeter towers, so a muon is unused even inside one.
      bool inJet = std::abs(track->PID) != 13 && near(track, jets, 0.4);
      if (!inJet && !near(track, leptons, 1e-4)) sum += track->Momentum;
    }
    return sum;
  }

  TTree& tree_;
  ExRootConfReader config_;
  Delphes delphes_;
  TObjArray *all_, *stable_, *partons_;
  std::map<std::string, std::vector<float>> columns_;
};
