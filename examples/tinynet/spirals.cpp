#include "keyway/examples/tinynet/spirals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "keyway/dispatcher/op.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/examples/tinynet/autograd.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

constexpr std::int64_t kClasses = 3;
constexpr std::int64_t kPoints = 192;
constexpr std::array<std::int64_t, 4> kWidths = {2, 32, 32, kClasses};
constexpr float kLearningRate = 0.1F;
constexpr float kMomentum = 0.9F;

// A random number from -1 to 1. It uses the engine directly, because the standard distributions
// give different numbers in different standard libraries.
float Uniform(std::mt19937& random) { return (static_cast<float>(random() >> 8) / 0x1p23F) - 1; }

}  // namespace

SpiralModel::SpiralModel(Device device, unsigned seed) {
  std::mt19937 random(seed);
  for (Points* points : {&training_, &held_out_}) {
    std::vector<float> places;
    std::vector<float> labels;
    for (int i = 0; i < kPoints; ++i) {
      const float label = labels.emplace_back(i % kClasses);
      const float radius = 0.1F + (0.9F * static_cast<float>(i) / kPoints);
      const float angle = (6.2832F * label / kClasses) + (5 * radius) + (0.3F * Uniform(random));
      places.insert(places.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    }
    *points = {FromValues(device, {kPoints, 2}, places), FromValues(device, {kPoints}, labels)};
  }

  for (std::size_t layer = 1; layer < kWidths.size(); ++layer) {
    const std::int64_t in = kWidths[layer - 1];
    const std::int64_t out = kWidths[layer];
    for (const Shape& sizes : {Shape{in, out}, Shape{out}}) {
      std::vector<float> values(Numel(sizes));
      velocities_.push_back(FromValues(device, sizes, values));
      const float scale = sizes.size() == 2 ? std::sqrt(6 / static_cast<float>(in)) : 0.1F;
      for (float& value : values) value = scale * Uniform(random);
      const keyway::Scope scope("parameters");
      parameters_.push_back(RequireGrad(FromValues(device, sizes, values)));
    }
  }
}

Tensor SpiralModel::Forward(const Tensor& places) const {
  Tensor x = places;
  for (std::size_t i = 0; i < parameters_.size(); i += 2) {
    x = linear(i == 0 ? x : relu(x), parameters_[i], parameters_[i + 1]);
  }
  return x;
}

Tensor SpiralModel::TrainStep() {
  Tensor loss;
  std::vector<Tensor> gradients;
  {
    const keyway::GraphScope graph(0, "forward");
    loss = cross_entropy(Forward(training_.places), training_.labels);
  }
  {
    const keyway::GraphScope graph(1, "backward");
    gradients = Gradients(loss, parameters_);
  }
  const keyway::Scope scope("optimizer");
  const keyway::ExcludeKeys no_grad{kAutograd};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    blend_(parameters_[i], blend_(velocities_[i], gradients[i], kMomentum, 1), 1, -kLearningRate);
  }
  return loss.WithNode(nullptr);
}

double SpiralModel::Accuracy() const {
  const keyway::ExcludeKeys no_grad{kAutograd};
  const std::vector<float> scores = ToValues(Forward(held_out_.places));
  const std::vector<float> labels = ToValues(held_out_.labels);
  double right = 0;
  for (std::int64_t i = 0; i < kPoints; ++i) {
    const auto row = scores.begin() + (i * kClasses);
    if (static_cast<float>(std::max_element(row, row + kClasses) - row) == labels[i]) ++right;
  }
  return right / kPoints;
}

}  // namespace tinynet
