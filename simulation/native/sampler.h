// Russian roulette at three points of an event's making, by the importance seen so far.
#pragma once

#include "importance.h"

class Sampler : public Pythia8::UserHooks {
 public:
  // An event survives with probability min(1, density × importance). Density 0 keeps them all.
  // The detector sees `passes` times as many, since its fluctuations make most of the MC error.
  Sampler(double density, double passes, bool leadingJets)
      : density_(density), passes_(passes), leadingJets_(leadingJets) {}

  bool canVetoProcessLevel() override { return true; }
  bool doVetoProcessLevel(Pythia8::Event& process) override {
    process_ = &process;
    std::vector<Object> objects;
    for (const auto& particle : process)
      if (particle.isFinal()) objects.push_back({particle.p(), particle.id()});
    afterDecays_ = afterRadiation_ = std::min(1., target(partonImportance(objects, kAfterDecays)));
    return vetoed = rndmPtr->flat() >= afterDecays_;
  }

  // The shower is ordered in pT, so what decides the event comes first and costs little.
  bool canVetoPT() override { return true; }
  double scaleVetoPT() override { return 15.; }
  bool doVetoPT(int position, const Pythia8::Event& event) override {
    if (position == kInResonanceDecay) return false;
    double importance = partonImportance(radiated(event), kAfterHardRadiation);
    afterRadiation_ = std::min(afterDecays_, target(importance));
    return vetoed = rndmPtr->flat() * afterDecays_ >= afterRadiation_;
  }

  // How often to send the finished event through the detector, and the weight of each pass.
  std::pair<int, double> detectorPasses(const Pythia8::Event& event) {
    double wanted = passes_ * target(hadronImportance(event));
    double survival = std::min(kMostPasses * afterRadiation_, wanted);
    return {int(survival / afterRadiation_ + rndmPtr->flat()), 1. / survival};
  }

  bool vetoed = false;

 private:
  static constexpr int kInResonanceDecay = 5;
  static constexpr double kMostPasses = 16.;

  double target(double importance) const { return density_ > 0. ? density_ * importance : 1.; }

  double partonImportance(const std::vector<Object>& objects, const Outlook& cuts) const {
    std::vector<Object> leptons, partons;
    for (const auto& object : objects) {
      int id = std::abs(object.id);
      if (id == 11 || id == 13 || id == 15) leptons.push_back(object);
      if (id <= 5 || id == 21) partons.push_back(object);
    }
    double value = leptonImportance(leptons, cuts);
    if (value > cuts.floor) value *= jetImportance(coneJets(partons, partons), cuts, leadingJets_);
    else value = 0.;
    return value + (leptons.size() > 1 ? cuts.floor : cuts.floor * cuts.floor);
  }

  // Resonances decay only after the shower, so their products are boosted along by hand.
  std::vector<Object> radiated(const Pythia8::Event& event) const {
    const Pythia8::Event& process = *process_;
    std::vector<Object> objects;
    for (const auto& particle : event)
      if (particle.isFinal() && !particle.isResonance())
        objects.push_back({particle.p(), particle.id()});
    for (int i = 5; i < process.size(); ++i) {
      int root = i;
      while (process[root].mother1() > 4) root = process[root].mother1();
      if (!process[i].isFinal() || root == i) continue;
      Pythia8::Vec4 p = process[i].p();
      p.bstback(process[root].p());
      p.bst(event[event[root].iBotCopyId()].p());
      objects.push_back({p, process[i].id()});
    }
    return objects;
  }

  double hadronImportance(const Pythia8::Event& event) const {
    std::vector<Object> candidates, leptons, hadrons, partons;
    for (const auto& particle : event) {
      if (particle.pT() < 0.3 || std::abs(particle.eta()) > 3.2) continue;
      Object object{particle.p(), particle.id()};
      int id = particle.idAbs();
      if ((id == 4 || id == 5) && particle.pT() > 1.) partons.push_back(object);
      if (!particle.isFinal() || !particle.isVisible()) continue;
      if ((id == 11 || id == 13) && particle.pT() > 8.) candidates.push_back(object);
      else if (id != 13) hadrons.push_back(object);
    }
    std::vector<Object> calorimeter = hadrons;
    for (const auto& lepton : candidates) {
      // Pile-up subtraction hides much of the neutral activity from the isolation.
      double charged = 0.;
      for (const auto& hadron : hadrons)
        if (particleDataPtr->chargeType(hadron.id) != 0 && deltaR(hadron.p, lepton.p) < 0.25)
          charged += hadron.p.pT();
      if (charged < 0.5 * lepton.p.pT()) leptons.push_back(lepton);
      else if (std::abs(lepton.id) == 11) calorimeter.push_back(lepton);
    }
    double value = leptonImportance(leptons, kAfterHadrons);
    if (value > 0.) value *= jetImportance(coneJets(calorimeter, partons), kAfterHadrons, leadingJets_);
    return value + kAfterHadrons.floor;
  }

  const double density_, passes_;
  const bool leadingJets_;
  const Pythia8::Event* process_ = nullptr;
  double afterDecays_ = 1., afterRadiation_ = 1.;
};
