// The ways in which an event's jets can be b-tagged, grouped by the two leading tagged ones.
#pragma once

#include <vector>

#include "TRandom.h"

struct Tagging {
  size_t first, second;  // beyond the last jet if fewer than two are tagged
  double chance;
};

// `rates` are the jets' chances to be tagged, in falling pT. The groups' chances add up to 1.
inline std::vector<Tagging> taggings(const std::vector<double>& rates) {
  std::vector<Tagging> groups;
  double noneYet = 1., fewerThanTwo = 0.;
  for (size_t first = 0; first < rates.size(); noneYet *= 1. - rates[first++]) {
    double onlyFirst = noneYet * rates[first];
    for (size_t second = first + 1; second < rates.size(); onlyFirst *= 1. - rates[second++])
      if (double chance = onlyFirst * rates[second]; chance > 0.)
        groups.push_back({first, second, chance});
    fewerThanTwo += onlyFirst;
  }
  if (fewerThanTwo + noneYet > 0.)
    groups.push_back({rates.size(), rates.size(), fewerThanTwo + noneYet});
  return groups;
}

// One pattern of tags from a group, drawn by its chance.
inline std::vector<bool> drawTags(const std::vector<double>& rates, const Tagging& group) {
  std::vector<bool> tags(rates.size());
  if (group.second < rates.size()) {
    tags[group.first] = tags[group.second] = true;
    for (size_t at = group.second + 1; at < rates.size(); ++at) tags[at] = gRandom->Rndm() < rates[at];
    return tags;
  }
  double left = gRandom->Rndm() * group.chance;
  for (size_t only = 0; only < rates.size() && left > 0.; ++only) {
    double chance = 1.;
    for (size_t at = 0; at < rates.size(); ++at) chance *= at == only ? rates[at] : 1. - rates[at];
    tags[only] = (left -= chance) <= 0.;
  }
  return tags;
}
