// Russian roulette and splitting at five stages of an event's making, by its importance.
//
// An event that goes on n times on average gets the weight 1/n, and n is never zero.
#pragma once

#include <utility>

#include "branches.h"
#include "detector.h"
#include "hard_events.h"
#include "pilot.h"
#include "tags.h"

class Sampler : public Pythia8::UserHooks {
 public:
  struct Settings {
    double density;   // multiplies the importance; 0 keeps every event
    double flat;      // the least chance to be stored
    double passes;    // the most branches that one stage makes of an event
    double thinning;  // divides the chance to be stored at importance 0, and not at all at 1
    bool photonPairs;  // plain rules stand for the importance: a b quark, and then two photons
  };

  Sampler(Settings settings, const std::string& importance, RepeatedHardEvents& hardEvents,
          Pythia8::Rndm& random, bool pilot)
      : settings_(settings), importance_(importance), hardEvents_(hardEvents), branches_(random),
        pilot_(pilot) {}

  // Chooses what Pythia makes next: an unfinished branch, or a new event. False at the end.
  bool next() {
    vetoed = false, stage_ = kDecays;
    return branches_.resume() || hardEvents_.advance();
  }

  bool canVetoProcessLevel() override { return true; }
  bool doVetoProcessLevel(Pythia8::Event& process) override {
    process_ = &process, attempts_ = 0;
    return ends([&] {
      origin_ = originOf(process);
      Objects particles;
      for (const auto& particle : process)
        if (particle.isFinal()) particles.emplace_back(particle.p(), particle.id());
      return likelyPairs(sketchOfPartons(particles), origin_);
    }, tooEarlyToTell);
  }

  // The shower is ordered in pT, so what decides the event comes first and costs little.
  bool canVetoStep() override { return true; }
  bool doVetoStep(int position, int, int, const Pythia8::Event& event) override {
    return position != kInResonanceDecay && endsAtEmission(event, event.back().scale());
  }

  bool canVetoPT() override { return true; }
  // A gluon may split into two b quarks until the shower is down to a few GeV.
  double scaleVetoPT() override { return settings_.photonPairs ? 4. : 15.; }
  bool doVetoPT(int position, const Pythia8::Event& event) override {
    if (position == kInResonanceDecay) return false;
    // After a failure Pythia showers again and asks again. The earlier throws still count.
    secondAttempts += ++attempts_ == 2;
    if (endsAtEmission(event, scaleVetoPT())) return true;
    return stage_ == kRadiation &&
           ends([&] { return likelyPairs(sketchOfPartons(radiated(event)), origin_); },
                [&] { return hasBottom(radiated(event)); });
  }

  // How often to send the finished event through the detector.
  int detectorPasses(const Pythia8::Event& event) {
    if (branches_.replaying()) throw std::runtime_error("Pythia did not repeat an event.");
    auto [features, importance] =
        judged(kHadrons, [&] { return likelyPairs(sketchOfHadrons(event), {}); },
               [&] { return hasBottom(heavyQuarks(event)); });
    const auto& fork = branches_.last();
    survival_ = std::min(settings_.passes * fork.survival, wanted(kHadrons, importance));
    passes_ = survival_ / fork.survival + rndmPtr->flat();
    // An event without any emission has skipped stages, and has no row there to descend from.
    pilot_.record(kHadrons, features, importance, passes_ > 0,
                  stage_ == kHadrons ? 1. / fork.branches : 0.);
    return passes_;
  }

  // Which groups of tags to store of one pass, each with its weight. `share` is the chance that
  // the pass gives these objects.
  std::vector<std::pair<Tagging, double>> stored(const Detected& found, double share) {
    std::vector<std::pair<Tagging, double>> kept;
    // One throw for all groups, so that their number varies least.
    double comb = gRandom->Rndm();
    for (const Tagging& group : taggings(found.tagRates)) {
      auto describe = [&] {
        Features pair;
        appendPair(pair, found.sketch, {}, group.first, group.second);
        return pair;
      };
      auto [features, importance] =
          judged(kTags, describe, [&] { return ofBothPairs(found, group); });
      double weight = share * group.chance / survival_;
      double chance = std::min(1., weight * wanted(kTags, importance));
      bool keep = (comb += chance) >= 1.;
      if (keep) comb -= 1., kept.emplace_back(group, weight / chance / hardEvents_.bias());
      pilot_.record(kTags, features, importance, keep, group.chance * group.chance / passes_);
    }
    return kept;
  }

  bool vetoed = false;
  double secondAttempts = 0.;

 private:
  static constexpr int kInResonanceDecay = 5, kBeamEntries = 3;
  // The cheaper the step after a stage, the more events take it. The last step costs disk.
  static constexpr double kEffort[kStages] = {6., 5., 1., 1.6, 1.};
  static constexpr double kFlatEffort[kStages] = {24., 12., 2., 1., 1.};
  // A pilot is there for its labels, which cost little once an event has been detected.
  static constexpr double kPilotTags = 20.;
  // Without sampling, a group of tags is always stored if its chance is at least 1 in this many.
  static constexpr double kPlainTags = 4.;

  static bool tooEarlyToTell() { return true; }

  static bool hasBottom(const Objects& partons) {
    return std::ranges::any_of(partons, [](const Object& parton) {
      return std::abs(parton.id) == 5 && parton.pt > kLabellingPt;
    });
  }

  static bool isHardPair(const Object& a, const Object& b, double leastMass, double mostMass) {
    constexpr double kPt = 22., kCentral = 2.5;
    return std::min(a.pt, b.pt) > kPt && std::max(std::abs(a.eta), std::abs(b.eta)) < kCentral &&
           mass(a, b) > leastMass && mass(a, b) < mostMass;
  }

  // 1 where two tagged jets and two photons both have about the Higgs boson's mass, less where
  // only the photons do, and 0 without either pair.
  static double ofBothPairs(const Detected& found, const Tagging& group) {
    constexpr double kBesideThePeak = 0.1;
    const Objects &jets = found.sketch.jets, &photons = found.photons;
    if (group.second >= jets.size()) return 0.;
    for (size_t second = 1; second < photons.size(); ++second)
      for (size_t first = 0; first < second; ++first)
        if (isHardPair(photons[first], photons[second], 100., 165.))
          return isHardPair(jets[group.first], jets[group.second], 60., 185.) ? 1. : kBesideThePeak;
    return 0.;
  }

  // Returns an event's features at a stage, where anything reads them, and its importance.
  std::pair<Features, double> judged(Stage stage, auto describe, auto plainRule) const {
    if (settings_.photonPairs) return {pilot_.recording() ? describe() : Features{}, plainRule()};
    Features features = describe();
    return {features, importance_(stage, features)};
  }

  // How often each event that is offered should go on from a stage.
  double wanted(Stage stage, double importance) const {
    if (settings_.density == 0.) return stage == kTags ? kPlainTags : 1.;
    // A b quark makes two tags far likelier. Of the copies without one, one goes on on average.
    if (settings_.photonPairs)
      return stage == kTags ? settings_.density * importance + settings_.flat
                            : std::max(importance, 1. / hardEvents_.copies());
    double effort = kEffort[stage] * (stage == kTags && pilot_.recording() ? kPilotTags : 1.);
    if (stage == kTags) effort *= std::lerp(1. / settings_.thinning, 1., importance);
    return effort * settings_.density * importance / hardEvents_.bias() +
           kFlatEffort[stage] * settings_.flat;
  }

  // Takes the event through its next stage inside Pythia. True if it goes no further.
  bool ends(auto describe, auto plainRule) {
    Stage stage = std::exchange(stage_, Stage(stage_ + 1));
    if (branches_.replaying()) return !branches_.replay();
    auto [features, importance] = judged(stage, describe, plainRule);
    double before = 1., most = settings_.passes, share = 1.;
    if (stage != kDecays) {
      before = branches_.last().survival, share /= branches_.last().branches;
      most *= before;
    } else if (process_->size() == kBeamEntries + hardEvents_.particles()) {
      // Where Pythia has decayed nothing, all copies are alike, and are branches of the first.
      before /= hardEvents_.takeAllCopies();
    }
    double survival = std::min(most, wanted(stage, importance));
    vetoed = !branches_.fork(survival / before, survival);
    pilot_.record(stage, features, importance, !vetoed, share);
    return vetoed;
  }

  bool endsAtEmission(const Pythia8::Event& event, double scale) {
    return stage_ == kEmission && ends([&] {
             Origin origin = origin_;
             origin.logScale = logGeV(scale);
             return likelyPairs(sketchOfPartons(radiated(event)), origin);
           }, tooEarlyToTell);
  }

  Origin originOf(const Pythia8::Event& process) const {
    auto count = [&](int id, int status) {
      return double(std::count_if(&process[0], &process[0] + process.size(), [&](auto& particle) {
        return particle.idAbs() == id && particle.statusAbs() == status;
      }));
    };
    Pythia8::Vec4 system = process[3].p() + process[4].p();
    return {logGeV(system.mCalc()), logGeV(process.scale()), std::abs(system.rap()),
            count(6, 22),           count(21, 21),           count(5, 21),
            double(settingsPtr->flag("Overlap:vetoBottomPairs"))};
  }

  // Resonances decay only after the shower, so their products are boosted along by hand.
  Objects radiated(const Pythia8::Event& event) const {
    const Pythia8::Event& process = *process_;
    Objects objects;
    for (const auto& particle : event)
      if (particle.isFinal() && !particle.isResonance())
        objects.emplace_back(particle.p(), particle.id());
    for (int i = 5; i < process.size(); ++i) {
      int root = i;
      while (process[root].mother1() > 4) root = process[root].mother1();
      if (!process[i].isFinal() || root == i) continue;
      Pythia8::Vec4 p = process[i].p();
      p.bstback(process[root].p());
      p.bst(event[event[root].iBotCopyId()].p());
      objects.emplace_back(p, process[i].id());
    }
    return objects;
  }

  const Settings settings_;
  const Importance importance_;
  RepeatedHardEvents& hardEvents_;
  Branches branches_;
  Pilot pilot_;
  const Pythia8::Event* process_ = nullptr;
  Origin origin_;
  Stage stage_ = kDecays;  // the next
  double survival_ = 1.;
  int attempts_ = 0, passes_ = 0;
};
