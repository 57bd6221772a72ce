// Heavy-flavour overlap removal.
//
// The shower can add a b quark to a matrix element with light partons. That event is already in
// the sample whose matrix element has two b quarks, if both would pass that sample's cuts.
#pragma once

#include <vector>

#include "Pythia8/Pythia.h"

inline bool hasResolvedBottomPair(const Pythia8::Event& event) {
  constexpr double kMinPt = 20., kMinDeltaR = 0.4;
  std::vector<Pythia8::Vec4> quarks;
  for (const auto& particle : event) {
    if (particle.idAbs() != 5 || !particle.isFinalPartonLevel() || particle.pT() < kMinPt) continue;
    for (const auto& other : quarks)
      if (Pythia8::REtaPhi(particle.p(), other) > kMinDeltaR) return true;
    quarks.push_back(particle.p());
  }
  return false;
}
