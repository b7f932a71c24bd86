// Reverse-mode differentiation, as a layer: a tensor that needs a gradient carries the Autograd
// key, and the kernels at that key build the graph.

#ifndef KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_
#define KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_

#include <functional>
#include <vector>

#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {

// The same data, as a leaf of the graph.
Tensor RequireGrad(const Tensor& tensor);

// The gradient of `loss`, which is one number, for each of `leaves`. Throws if the loss does not
// depend on one of them.
std::vector<Tensor> Gradients(const Tensor& loss, const std::vector<Tensor>& leaves);

// One of an operator's inputs, and how to get its gradient from the output's.
struct Edge {
  Tensor input;
  std::function<Tensor(const Tensor& grad)> derivative;
};

// Returns `output` with a new node in the graph, whose edges lead to the operator's inputs. The
// kernels at kAutograd call this. `name` must be a string literal.
Tensor Record(const char* name, const Tensor& output, std::vector<Edge> edges);

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_AUTOGRAD_H_
