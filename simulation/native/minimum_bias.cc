// Soft QCD collisions for Delphes' pile-up, without the particles beyond a given |eta|.
// Usage: minimum_bias EVENTS SEED MAX_ETA OUTPUT.pileup
#include <cstdint>
#include <string>

#include "Pythia8/Pythia.h"
#include "classes/DelphesPileUpWriter.h"

int main(int argc, char* argv[]) {
  if (argc != 5) return 2;
  Pythia8::Pythia pythia;
  pythia.readString("Beams:eCM = 14000");
  pythia.readString("SoftQCD:inelastic = on");
  pythia.readString("Print:quiet = on");
  pythia.readString("Random:setSeed = on");
  pythia.readString(std::string("Random:seed = ") + argv[2]);
  if (!pythia.init()) return 1;

  const double maxEta = std::stod(argv[3]);
  DelphesPileUpWriter writer(argv[4]);
  for (int left = std::stoi(argv[1]); left > 0;) {
    if (!pythia.next()) continue;
    for (const auto& p : pythia.event)
      if (p.isFinal() && p.isVisible() && std::abs(p.eta()) < maxEta)
        writer.WriteParticle(p.id(), p.xProd(), p.yProd(), p.zProd(), p.tProd(), p.px(), p.py(),
                             p.pz(), p.e());
    writer.WriteEntry();
    --left;
  }
  writer.WriteIndex();
}
