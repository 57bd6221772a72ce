// Takes the place of Delphes' Candidate::Overlaps, with the same answers.
//
// Two candidates overlap if they share an ancestor. Delphes recurses through both family trees
// for every pair of members, which with pile-up is half of its run time.
#pragma once

#include <algorithm>
#include <vector>

#include "TObjArray.h"
#include "classes/DelphesClasses.h"

bool Candidate::Overlaps(const Candidate* other) const {
  auto family = [](const Candidate* root) {
    std::vector<const Candidate*> members{root};
    for (size_t i = 0; i < members.size(); ++i)
      if (const TObjArray* parts = members[i]->fArray)
        for (int k = 0; k < parts->GetEntriesFast(); ++k)
          members.push_back(static_cast<const Candidate*>(parts->UncheckedAt(k)));
    std::vector<unsigned> ids;
    for (const Candidate* member : members) ids.push_back(member->GetUniqueID());
    return ids;
  };
  auto ours = family(this), theirs = family(other);
  return std::ranges::find_first_of(ours, theirs) != ours.end();
}
