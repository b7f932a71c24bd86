// Reverse-mode differentiation, as a layer: a tensor that needs a gradient carries the Autograd
// key, and the kernels at that key build the graph.

#ifndef KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_
#define KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_

#include <vector>

#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {

// The same data, as a leaf of the graph.
Tensor RequireGrad(const Tensor& tensor);

// The gradient of `loss`, which is one number, for each of `leaves`. Throws if the loss does not
// depend on one of them.
std::vector<Tensor> Gradients(const Tensor& loss, const std::vector<Tensor>& leaves);

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_
