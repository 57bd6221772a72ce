// An event at any stage of its making, reduced to leptons, jets and invisible momentum.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "Pythia8/FJcore.h"
#include "Pythia8/Pythia.h"

struct Object {
  Object(const Pythia8::Vec4& p = {}, int id = 0)
      : p(p), pt(p.pT()), eta(pt > 0. ? p.eta() : 0.), phi(p.phi()), id(id) {}

  Pythia8::Vec4 p;
  double pt, eta, phi;
  int id;                 // of a jet, its flavour: 5, 4 or 0
  double isolation = 0.;  // of a lepton, the pT around it over its own
};
using Objects = std::vector<Object>;

struct Sketch {
  Objects leptons, jets;  // in falling pT
  Pythia8::Vec4 invisible;
};

constexpr double kJetRadius = 0.4;
// The least pT with which a quark labels its jet.
constexpr double kLabellingPt = 5.;

inline double deltaPhi(const Object& a, const Object& b) {
  double angle = std::abs(a.phi - b.phi);
  return angle > M_PI ? 2. * M_PI - angle : angle;
}

inline double deltaR(const Object& a, const Object& b) {
  double eta = a.eta - b.eta, phi = deltaPhi(a, b);
  return std::sqrt(eta * eta + phi * phi);
}

inline void sortByPt(Objects& objects) { std::ranges::sort(objects, std::greater{}, &Object::pt); }

// The position of the jet that holds an object, or -1.
inline int jetOf(const Object& object, const Objects& jets) {
  auto nearest = std::ranges::min_element(jets, {}, [&](auto& jet) { return deltaR(object, jet); });
  return nearest != jets.end() && deltaR(object, *nearest) < kJetRadius ? nearest - jets.begin() : -1;
}

// Each quark labels one jet at most, and b wins over c.
inline void labelJets(Objects& jets, const Objects& quarks) {
  for (auto& jet : jets) jet.id = 0;
  for (const auto& quark : quarks)
    if (int id = std::abs(quark.id); id == 4 || id == 5)
      if (int at = jetOf(quark, jets); at >= 0) jets[at].id = std::max(jets[at].id, id);
}

// The b and c quarks at the end of the shower.
inline Objects heavyQuarks(const Pythia8::Event& event) {
  Objects quarks;
  for (const auto& particle : event)
    if ((particle.idAbs() == 4 || particle.idAbs() == 5) && particle.isFinalPartonLevel() &&
        particle.pT() > kLabellingPt)
      quarks.emplace_back(particle.p(), particle.id());
  return quarks;
}

inline Objects antiKtJets(const Objects& inputs, const Objects& quarks) {
  constexpr double kMinPt = 10.;
  std::vector<fjcore::PseudoJet> momenta;
  for (const auto& o : inputs) momenta.emplace_back(o.p.px(), o.p.py(), o.p.pz(), o.p.e());
  fjcore::ClusterSequence clusters(momenta, fjcore::JetDefinition(fjcore::antikt_algorithm, kJetRadius));
  Objects jets;
  for (const auto& jet : clusters.inclusive_jets(kMinPt))
    jets.emplace_back(Pythia8::Vec4(jet.px(), jet.py(), jet.pz(), jet.e()));
  sortByPt(jets);
  labelJets(jets, quarks);
  return jets;
}

inline Sketch sketchOfPartons(const Objects& particles) {
  Sketch sketch;
  Objects partons;
  for (const auto& particle : particles) {
    int id = std::abs(particle.id);
    if (id == 11 || id == 13 || id == 15) sketch.leptons.push_back(particle);
    else if (id == 12 || id == 14 || id == 16) sketch.invisible += particle.p;
    else if (particle.pt > 1.) partons.push_back(particle);
  }
  sortByPt(sketch.leptons);
  sketch.jets = antiKtJets(partons, partons);
  for (auto& lepton : sketch.leptons)
    for (const auto& parton : partons)
      if (deltaR(lepton, parton) < kJetRadius) lepton.isolation += parton.pt / lepton.pt;
  return sketch;
}

inline Sketch sketchOfHadrons(const Pythia8::Event& event) {
  constexpr double kLeptonPt = 8., kIsolationCone = 0.3, kMostIsolation = 0.6;
  Sketch sketch;
  Objects candidates, others;
  for (const auto& particle : event) {
    if (!particle.isFinal()) continue;
    if (!particle.isVisible()) sketch.invisible += particle.p();
    else if (particle.pT() > 0.3 && std::abs(particle.eta()) < 4.)
      (particle.isLepton() && particle.pT() > kLeptonPt ? candidates : others)
          .emplace_back(particle.p(), particle.id());
  }
  for (auto& lepton : candidates)
    for (const auto& other : others)
      if (deltaR(lepton, other) < kIsolationCone) lepton.isolation += other.pt / lepton.pt;
  for (const auto& lepton : candidates)
    (lepton.isolation < kMostIsolation ? sketch.leptons : others).push_back(lepton);
  sortByPt(sketch.leptons);
  sketch.jets = antiKtJets(others, heavyQuarks(event));
  return sketch;
}
