// How much an unfinished event is worth simulating further, between 0 and 1.
//
// It is roughly the root of the chance to be selected with a high score, which gives the least MC
// error for the time. These numbers decide only how fast a sample converges, never to what:
// an event kept with probability p gets the weight 1/p, and p is never zero.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "Pythia8/Pythia.h"

struct Object {
  Pythia8::Vec4 p;
  int id;
};

// A smooth cut. Its power-law tail keeps the weights of unexpected survivors moderate.
struct Step {
  double at, power;
  double above(double x) const { return 1. / (1. + std::pow(at / std::max(x, 1e-9), power)); }
  double below(double x) const { return 1. - above(x); }
};

// The cuts get sharper as less of the event is left to chance.
struct Outlook {
  double leptonEta;
  Step leadingLepton, secondLepton, drLL, mLL, secondJet, drJJ, lowMJJ, highMJJ, otherJet;
  double gluonTag;  // a gluon may yet split into heavy quarks
  double newPair;   // radiation may yet boost the event or supply one of the two jets
  double floor;
  double slowPair;  // what is left of it if the jets' summed pT is below kSignalLikePairPt
};
constexpr Step kSignalLikePairPt{190, 9};
constexpr Outlook kAfterDecays{
    2.8, {22, 4}, {18, 3}, {1.1, 5}, {68, 14}, {35, 3}, {1.4, 7},
    {100, 7}, {200, 5}, {1.3, 2}, 0.15, 0.06, 2e-3, 1.};
constexpr Outlook kAfterHardRadiation{
    2.56, {23, 14}, {20, 5}, {1.05, 25}, {67, 30}, {30, 4}, {1.36, 16},
    {107, 10}, {190, 7}, {1.25, 6}, 0.15, 1e-3, 1e-4, 0.35};
constexpr Outlook kAfterHadrons{
    2.56, {23, 20}, {20, 6}, {1.02, 80}, {67, 40}, {27, 5}, {1.34, 22},
    {103, 12}, {165, 12}, {1.15, 9}, 0.0133, 0., 1e-5, 0.2};

inline double deltaR(const Pythia8::Vec4& a, const Pythia8::Vec4& b) {
  return Pythia8::REtaPhi(a, b);
}

inline double leptonImportance(const std::vector<Object>& leptons, const Outlook& cuts) {
  double best = 0.;
  for (size_t i = 0; i < leptons.size(); ++i)
    for (size_t j = 0; j < i; ++j) {
      if (leptons[i].id * leptons[j].id > 0) continue;
      double value = 1.;
      Pythia8::Vec4 p[2] = {leptons[i].p, leptons[j].p};
      for (int k : {0, 1}) {
        // An undecayed tau hands part of its momentum to a lepton, one time in three.
        if (std::abs(leptons[k ? j : i].id) == 15) p[k] *= 0.55, value *= 0.45;
        value *= Step{cuts.leptonEta, 40}.below(std::abs(p[k].eta()));
      }
      value *= cuts.leadingLepton.above(std::max(p[0].pT(), p[1].pT())) *
               cuts.secondLepton.above(std::min(p[0].pT(), p[1].pT())) *
               cuts.drLL.below(deltaR(p[0], p[1])) * cuts.mLL.below((p[0] + p[1]).mCalc());
      best = std::max(best, value);
    }
  return best;
}

// Cone jets, close enough to anti-kT for a guess, with the id of the heaviest parton near them.
inline std::vector<Object> coneJets(std::vector<Object> inputs, const std::vector<Object>& partons) {
  std::sort(inputs.begin(), inputs.end(), [](auto& a, auto& b) { return a.p.pT2() > b.p.pT2(); });
  std::vector<Object> jets;
  while (!inputs.empty() && inputs[0].p.pT() > 2. && jets.size() < 12) {
    Pythia8::Vec4 axis = inputs[0].p;
    auto inside = [&](const Object& o) { return deltaR(o.p, axis) < 0.4; };
    Pythia8::Vec4 sum;
    for (const auto& o : inputs) if (inside(o)) sum += o.p;
    axis = sum;
    sum = inputs[0].p;
    inputs.erase(inputs.begin());
    for (const auto& o : inputs) if (inside(o)) sum += o.p;
    std::erase_if(inputs, inside);
    if (sum.pT() < 10.) continue;
    int flavour = 21;
    for (const auto& parton : partons) {
      int id = std::abs(parton.id);
      if ((id == 4 || id == 5) && flavour != 5 && deltaR(parton.p, sum) < 0.52) flavour = id;
    }
    jets.push_back({sum, flavour});
  }
  return jets;
}

inline double jetImportance(const std::vector<Object>& jets, const Outlook& cuts, bool leading) {
  auto tag = [&](const Object& jet) {
    return jet.id == 5 ? 1. : std::max(jet.id == 4 ? 0.133 : 0., cuts.gluonTag);
  };
  auto central = [](const Object& jet) { return Step{2.58, 40}.below(std::abs(jet.p.eta())); };
  auto surelyCentral = [](const Object& jet) { return Step{2.4, 50}.below(std::abs(jet.p.eta())); };
  double best = 0.;
  for (size_t i = 0; i < jets.size(); ++i)
    for (size_t j = 0; j < i; ++j) {
      const Object &a = jets[i], &b = jets[j];
      double softer = std::min(a.p.pT(), b.p.pT()), mass = (a.p + b.p).mCalc();
      double value = tag(a) * tag(b) * central(a) * central(b) * cuts.secondJet.above(softer) *
                     cuts.drJJ.below(deltaR(a.p, b.p)) * cuts.lowMJJ.above(mass) *
                     cuts.highMJJ.below(mass) *
                     std::lerp(cuts.slowPair, 1., kSignalLikePairPt.above((a.p + b.p).pT()));
      for (size_t k = 0; leading && k < jets.size(); ++k)
        if (k != i && k != j)
          value *= 1. - surelyCentral(jets[k]) * cuts.otherJet.above(jets[k].p.pT() / (softer + 5.));
      best = std::max(best, value);
    }
  return best + cuts.newPair;
}
