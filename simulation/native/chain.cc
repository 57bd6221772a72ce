// Les Houches events → Pythia 8 → Delphes, in one process so that events can be dropped early.
// Usage: chain EVENTS.lhe PYTHIA.cmnd DELPHES.tcl OUTPUT.root
#include <ctime>
#include <iostream>

#include "TFile.h"
#include "TRandom.h"
#include "detector.h"
#include "hard_events.h"
#include "heavy_flavour.h"
#include "overlaps.h"
#include "sampler.h"

int run(char* argv[]) {
  Pythia8::Pythia pythia;
  pythia.settings.addMode("Sampling:copies", 1, true, false, 1, 0);
  pythia.settings.addParm("Sampling:density", 1., true, false, 0., 0.);
  pythia.settings.addParm("Sampling:passes", 1., true, false, 0., 0.);
  pythia.settings.addFlag("Sampling:leadingJets", true);
  pythia.settings.addFlag("Higgs:secondIs35", false);
  pythia.settings.addFlag("Overlap:vetoBottomPairs", false);
  if (!pythia.readFile(argv[2])) return 1;
  auto hardEvents = std::make_shared<RepeatedHardEvents>(argv[1], pythia.mode("Sampling:copies"),
                                                         pythia.flag("Higgs:secondIs35"));
  auto sampler = std::make_shared<Sampler>(
      pythia.parm("Sampling:density"), pythia.parm("Sampling:passes"),
      pythia.flag("Sampling:leadingJets"));
  pythia.setLHAupPtr(hardEvents);
  pythia.setUserHooksPtr(sampler);
  if (!pythia.init()) return 1;

  TFile output(argv[4], "RECREATE");
  TTree events("Events", ""), run("Run", "");
  int hardEvent, wDecays[3];
  double weight;
  events.Branch("HardEvent", &hardEvent);
  events.Branch("Weight", &weight);
  events.Branch("WDecays", wDecays, "WDecays[3]/I");
  Detector detector(argv[3], events);
  gRandom->SetSeed(pythia.mode("Random:seed"));

  double showered = 0., failed = 0., detectorSeconds = 0.;
  while (true) {
    sampler->vetoed = false;
    if (!pythia.next()) {
      if (hardEvents->exhausted()) break;
      failed += !sampler->vetoed;
      continue;
    }
    ++showered;
    if (pythia.flag("Overlap:vetoBottomPairs") && hasResolvedBottomPair(pythia.event)) continue;
    hardEvent = hardEvents->index();
    std::fill_n(wDecays, 3, 0);
    for (const auto& particle : pythia.process)
      if (particle.isLepton() && particle.isCharged() &&
          pythia.process[particle.mother1()].idAbs() == 24)
        ++wDecays[(particle.idAbs() - 11) / 2];
    int passes;
    std::tie(passes, weight) = sampler->detectorPasses(pythia.event);
    std::clock_t start = std::clock();
    while (passes--) detector.simulate(pythia.event);
    detectorSeconds += double(std::clock() - start) / CLOCKS_PER_SEC;
  }
  pythia.stat();

  double trials = hardEvents->offered(), seconds = double(std::clock()) / CLOCKS_PER_SEC;
  run.Branch("trials", &trials);
  run.Branch("showered", &showered);
  run.Branch("failed", &failed);
  run.Branch("seconds", &seconds);
  run.Branch("detector_seconds", &detectorSeconds);
  run.Fill();
  output.Write();
  return 0;
}

int main(int argc, char* argv[]) {
  if (argc != 5) return 2;
  try {
    return run(argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << std::endl;
    return 1;
  }
}
