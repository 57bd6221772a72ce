// Repairs PUPPI, the pile-up removal of CMS's cards, by standing in for one function of Delphes.
//
// Delphes 3.5.1 never sets the charge of the tracks that it hands to PUPPI. Where that memory holds
// 0, PUPPI finds no pile-up track to compare with, and keeps nearly all neutral pile-up.
#pragma once

#include <dlfcn.h>

#include <vector>

// Delphes does not install these classes' headers.
struct RecoObj {
  int before[8], id, between[7], charge;  // `id` is 0 for a neutral particle
};
struct PuppiContainer {
  void initialize(const std::vector<RecoObj>& given);
};

void PuppiContainer::initialize(const std::vector<RecoObj>& given) {
  static const auto original = reinterpret_cast<void (*)(PuppiContainer*, const std::vector<RecoObj>&)>(
      dlsym(RTLD_NEXT, "_ZN14PuppiContainer10initializeERKSt6vectorI7RecoObjSaIS1_EE"));
  std::vector<RecoObj> particles = given;
  for (RecoObj& particle : particles) particle.charge = particle.id != 0;
  original(this, particles);
}
