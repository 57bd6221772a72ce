// The paper's cutflow in RDataFrame, without graphs, variations or N-1 histograms.
// Prints the CPU seconds of the event loop, then the count after each cut.
#include <Math/Vector4D.h>
#include <Math/VectorUtil.h>

#include <ROOT/RDataFrame.hxx>
#include <ctime>
#include <iostream>

using namespace ROOT::VecOps;
using Floats = const ROOT::RVecF&;
using Pair = std::vector<ROOT::Math::PtEtaPhiMVector>;

int main(int, char* argv[]) {
  ROOT::RDF::RNode node = ROOT::RDataFrame("Delphes", argv[1]);
  auto bJets = [](Floats pt, Floats eta, Floats phi, Floats mass, const RVec<UChar_t>& tag) {
    auto rows = Nonzero(pt > 20 && abs(eta) < 2.5);
    std::ranges::sort(rows, [&](auto a, auto b) { return pt[a] > pt[b]; });
    Pair pair;
    for (size_t i = 0; i < 2 && i < rows.size(); ++i)
      if (auto j = rows[i]; (tag[j] & 1) && pt[j] > 30) pair.emplace_back(pt[j], eta[j], phi[j], mass[j]);
    return pair;
  };
  auto leptons = [](Floats ePt, Floats eEta, Floats ePhi, const RVec<Char_t>& eCharge, Floats mPt,
                    Floats mEta, Floats mPhi, const RVec<Char_t>& mCharge) {
    Pair pair;
    int charge = 0;
    auto add = [&](Floats pt, Floats eta, Floats phi, const RVec<Char_t>& charges) {
      for (size_t i = 0; i < pt.size(); ++i)
        if (pt[i] > 10 && std::abs(eta[i]) < 2.5)
          pair.emplace_back(pt[i], eta[i], phi[i], 0.), charge += charges[i];
    };
    add(ePt, eEta, ePhi, eCharge);
    add(mPt, mEta, mPhi, mCharge);
    return charge == 0 ? pair : Pair{};
  };
  node = node.Define("b", bJets, {"Jet.PT", "Jet.Eta", "Jet.Phi", "Jet.Mass", "Jet.BTag"})
             .Define("l", leptons,
                     {"Electron.PT", "Electron.Eta", "Electron.Phi", "Electron.Charge", "Muon.PT",
                      "Muon.Eta", "Muon.Phi", "Muon.Charge"})
             .Define("w", [](const ROOT::RVecD& weight) { return weight[0]; }, {"Event.Weight"});

  std::vector<ROOT::RDF::RResultPtr<ULong64_t>> counts;
  std::vector<ROOT::RDF::RResultPtr<double>> sums;
  auto cut = [&](auto passes, const char* column) {
    node = node.Filter(passes, {column});
    counts.push_back(node.Count());
    sums.push_back(node.Sum<double>("w"));
  };
  auto distance = [](const Pair& p) { return ROOT::Math::VectorUtil::DeltaR(p[0], p[1]); };
  cut([](double) { return true; }, "w");
  cut([](const Pair& b) { return b.size() == 2; }, "b");
  cut([](const Pair& l) { return l.size() == 2 && l[0].Pt() > 25 && l[1].Pt() > 25; }, "l");
  cut([](Floats met) { return met[0] > 20; }, "MissingET.MET");
  cut([=](const Pair& l) { return distance(l) < 1.0; }, "l");
  cut([=](const Pair& b) { return distance(b) < 1.3; }, "b");
  cut([](const Pair& l) { return (l[0] + l[1]).M() < 65; }, "l");
  cut([](const Pair& b) { return (b[0] + b[1]).M() > 95 && (b[0] + b[1]).M() < 140; }, "b");

  auto start = std::clock();
  counts[0].GetValue();
  std::cout << double(std::clock() - start) / CLOCKS_PER_SEC;
  for (auto& count : counts) std::cout << ' ' << *count;
  std::cout << std::endl;
}
