// Lets an unfinished event go on several times, each time with other random numbers.
//
// Pythia cannot copy an event in the making. So a branch makes it again from the same random
// numbers, up to the fork, and takes fresh ones from there.
#pragma once

#include <vector>

#include "Pythia8/Basics.h"

class Branches {
 public:
  struct Fork {
    long arrival;              // how many random numbers had been drawn
    Pythia8::RndmState onward;  // those of the branch in hand
    double survival;
    int branches, begun = 1;
  };

  explicit Branches(Pythia8::Rndm& random) : random_(random) {}

  // Sets the random numbers for the next branch. False if none is left, so that a new event begins.
  bool resume() {
    if (replaying()) random_.setState(fresh_);  // the last one never came to its fork
    while (!forks_.empty() && forks_.back().begun == forks_.back().branches) forks_.pop_back();
    passed_ = 0, fresh_ = random_.getState();
    if (forks_.empty()) {
      start_ = fresh_;
      return false;
    }
    ++forks_.back().begun;
    random_.setState(start_);
    return true;
  }

  bool replaying() const { return passed_ < forks_.size(); }

  // Passes the next fork again. False if Pythia has not repeated itself.
  bool replay() {
    Fork& fork = forks_[passed_];
    if (drawn() != fork.arrival) return false;
    if (++passed_ == forks_.size()) fork.onward = fresh_;
    random_.setState(fork.onward);
    return true;
  }

  // Turns the event into `mean` branches on average. False if into none.
  bool fork(double mean, double survival) {
    long arrival = drawn();
    int branches = mean + random_.flat();
    if (branches > 0) forks_.push_back({arrival, random_.getState(), survival, branches}), ++passed_;
    return branches > 0;
  }

  const Fork& last() const { return forks_[passed_ - 1]; }

 private:
  long drawn() const { return random_.getState().sequence; }

  Pythia8::Rndm& random_;
  Pythia8::RndmState start_, fresh_;
  std::vector<Fork> forks_;
  size_t passed_ = 0;
};
