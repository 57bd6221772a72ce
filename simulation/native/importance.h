// How much an unfinished event is worth simulating further, between 0 and 1.
//
// For each stage, a small fitted network gives the mean square of what the event will be worth.
// It decides only how fast a sample converges, never to what.
#pragma once

#include <fstream>
#include <stdexcept>

#include "features.h"

enum Stage { kDecays, kEmission, kRadiation, kHadrons, kTags, kStages };

class Importance {
 public:
  // The file lists, for each stage, its number of layers, and for each layer its numbers of
  // inputs and outputs, its weights by input, and its biases.
  explicit Importance(const std::string& path) {
    std::ifstream file(path);
    for (auto& network : networks_) {
      size_t layers = 0;
      file >> layers;
      network.resize(layers);
      for (auto& [weights, biases] : network) {
        size_t inputs = 0, outputs = 0;
        file >> inputs >> outputs;
        weights.resize(inputs * outputs), biases.resize(outputs);
        for (auto* numbers : {&weights, &biases})
          for (float& number : *numbers) file >> number;
      }
      if (!file || network.empty() ||
          network[0].weights.size() != kFeatures * network[0].biases.size())
        throw std::runtime_error("The importance does not fit the sampler's features.");
    }
  }

  double operator()(Stage stage, const Features& rows) const {
    double meanSquare = 0.;
    for (auto row = rows.begin(); row != rows.end(); row += kFeatures)
      meanSquare += std::exp(double(evaluate(networks_[stage], Features(row, row + kFeatures))));
    return meanSquare < 1. ? std::sqrt(meanSquare) : 1.;
  }

 private:
  struct Layer {
    std::vector<float> weights, biases;
  };

  static float evaluate(const std::vector<Layer>& network, Features values) {
    for (const Layer& layer : network) {
      Features sums = layer.biases;
      const float* weights = layer.weights.data();
      for (float value : values) {
        if (&layer == &network.front() || value > 0.f)  // ReLU between the layers
          for (size_t out = 0; out < sums.size(); ++out) sums[out] += value * weights[out];
        weights += sums.size();
      }
      values = std::move(sums);
    }
    return values[0];
  }

  std::array<std::vector<Layer>, kStages> networks_;
};
