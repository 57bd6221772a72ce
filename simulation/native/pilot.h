// Records what the sampler saw at each stage, so that an importance can be fitted to it.
#pragma once

#include "TTree.h"
#include "importance.h"

class Pilot {
 public:
  explicit Pilot(bool recording) {
    for (int stage = 0; recording && stage < kStages; ++stage) {
      auto* tree = new TTree(("Stage" + std::to_string(stage)).c_str(), "");  // the file owns it
      tree->Branch("features", &features_);
      tree->Branch("parent", &parent_);
      tree->Branch("share", &share_);
      tree->Branch("continued", &continued_);
      tree->Branch("importance", &importance_);
      trees_.push_back(tree);
    }
  }

  bool recording() const { return !trees_.empty(); }

  // The row's parent is the last one of the stage before, of whose mean square it makes `share`.
  void record(Stage stage, const Features& features, double importance, bool continued,
              double share) {
    if (!recording()) return;
    features_ = features, importance_ = importance, continued_ = continued, share_ = share;
    parent_ = stage > 0 ? trees_[stage - 1]->GetEntries() - 1 : -1;
    trees_[stage]->Fill();
  }

 private:
  std::vector<TTree*> trees_;
  Features features_;
  int parent_;
  float share_, importance_;
  bool continued_;
};
