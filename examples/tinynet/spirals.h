// A small network that learns to tell three interleaved spirals apart.

#ifndef KEYWAY_EXAMPLES_TINYNET_SPIRALS_H_
#define KEYWAY_EXAMPLES_TINYNET_SPIRALS_H_

#include <vector>

#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {

class SpiralModel {
 public:
  // The data and the first weights depend only on `seed`.
  explicit SpiralModel(Device device, unsigned seed = 1);

  // One step of gradient descent with momentum. Returns the loss before it.
  Tensor TrainStep();

  // The fraction of the held-out points that the model classifies correctly.
  double Accuracy() const;

 private:
  struct Points {
    Tensor places;
    Tensor labels;
  };

  Tensor Forward(const Tensor& places) const;

  Points training_;
  Points held_out_;
  std::vector<Tensor> parameters_;  // A weight and a bias for each layer.
  std::vector<Tensor> velocities_;
};

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_SPIRALS_H_
