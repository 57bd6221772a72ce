// Offers each event of a Les Houches file to Pythia several times.
#pragma once

#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "Pythia8/Pythia.h"

class RepeatedHardEvents : public Pythia8::LHAup {
 public:
  RepeatedHardEvents(const std::string& path, int copies, double biasPt, bool splitHiggs)
      : file_(path), copies_(copies), biasPt_(biasPt), splitHiggs_(splitHiggs) {}

  bool setInit() override {
    if (!skipTo("<init")) return false;
    int idA, idB, groupA, groupB, setA, setB;
    double energyA, energyB;
    file_ >> idA >> idB >> energyA >> energyB >> groupA >> groupB >> setA >> setB;
    setBeamA(idA, energyA, groupA, setA);
    setBeamB(idB, energyB, groupB, setB);
    setStrategy(3);  // weights and the cross section are kept outside
    addProcess(1, 1., 0., 1.);
    return bool(file_);
  }

  bool setEvent(int) override {
    setProcess(1, 1., scale_, alphaQED_, alphaQCD_);
    for (const auto& particle : particles_) addParticle(particle);
    return true;
  }

  // Moves on to the next copy. False at the end of the file.
  bool advance() {
    if (left_ == 0) {
      if (!readEvent()) return false;
      ++read_, left_ = copies_, bias_ = biasOfEvent() / weight_, trials_ += copies_ / bias_;
    }
    --left_;
    return true;
  }

  // The copy in hand stands for all that are left too. Returns how many those are together.
  int takeAllCopies() { return 1 + std::exchange(left_, 0); }

  // How much more often than in an unbiased sample such an event is in the file.
  double bias() const { return bias_; }
  // How many events an unbiased sample would have offered.
  double trials() const { return trials_; }
  int copies() const { return copies_; }
  int index() const { return read_ - 1; }
  int particles() const { return particles_.size(); }

 private:
  // The factor that cards/slice_bias.f has put on the cross section.
  double biasOfEvent() const {
    if (biasPt_ == 0.) return 1.;
    double px = 0., py = 0.;
    for (const auto& p : particles_)
      if (int id = std::abs(p.idPart); p.statusPart == 1 && ((id >= 11 && id <= 16) || id == 22))
        px += p.pxPart, py += p.pyPart;
    return 1. + std::pow(std::min(std::hypot(px, py) / biasPt_, 4.), 4);
  }

  bool skipTo(const std::string& tag) {
    for (std::string line; std::getline(file_, line);)
      if (line.rfind(tag + ">", 0) == 0 || line.rfind(tag + " ", 0) == 0) return true;
    return false;
  }

  bool readEvent() {
    if (!skipTo("<event")) return false;
    int size, process;
    file_ >> size >> process >> weight_ >> scale_ >> alphaQED_ >> alphaQCD_;
    particles_.assign(size, {});
    int higgses = 0;
    for (auto& p : particles_) {
      file_ >> p.idPart >> p.statusPart >> p.mother1Part >> p.mother2Part >> p.col1Part >>
          p.col2Part >> p.pxPart >> p.pyPart >> p.pzPart >> p.ePart >> p.mPart >> p.tauPart >>
          p.spinPart;
      // A second id lets the two Higgs bosons have different decay tables.
      if (splitHiggs_ && p.idPart == 25 && ++higgses == 2) p.idPart = 35;
    }
    return bool(file_);
  }

  std::ifstream file_;
  const int copies_;
  const double biasPt_;
  const bool splitHiggs_;
  int read_ = 0, left_ = 0;
  double weight_ = 1., bias_ = 1., trials_ = 0.;
  double scale_ = 0., alphaQED_ = 0., alphaQCD_ = 0.;
  std::vector<Pythia8::LHAParticle> particles_;
};
