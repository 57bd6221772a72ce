// Pythia's showers, which here stop paying for variations below the threshold of those.
//
// Pythia itself goes on returning every rejected trial, although it no longer weights them.
#pragma once

#include "Pythia8/ShowerModel.h"
#include "Pythia8/SimpleSpaceShower.h"
#include "Pythia8/SimpleTimeShower.h"

// `Option` is the type of the fourth argument of pTnext, in which Pythia's two showers differ.
template <class Shower, class Option>
class VariedWhileHard : public Shower {
 public:
  double pTnext(Pythia8::Event& event, double begin, double end, Option option, bool trial) override {
    this->doUncertainties = begin * begin > this->uVarpTmin2 && this->nUncertaintyVariations > 0;
    return Shower::pTnext(event, begin, end, option, trial);
  }
};

class VariedShowers : public Pythia8::SimpleShowerModel {
 public:
  bool init(Pythia8::MergingPtr, Pythia8::MergingHooksPtr, Pythia8::PartonVertexPtr,
            Pythia8::WeightContainer*) override {
    timesPtr = timesDecPtr = std::make_shared<VariedWhileHard<Pythia8::SimpleTimeShower, bool>>();
    spacePtr = std::make_shared<VariedWhileHard<Pythia8::SimpleSpaceShower, int>>();
    registerSubObject(*timesPtr), registerSubObject(*spacePtr);
    return true;
  }
};
