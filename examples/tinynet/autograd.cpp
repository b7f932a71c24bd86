#include "keyway/examples/tinynet/autograd.h"

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"
#include "keyway/profiler_plugin/annotations.h"

namespace tinynet {

// How one tensor was made.
struct Node {
  static inline std::atomic<std::int64_t> count{0};

  const char* name = "Leaf";
  std::vector<Edge> edges;
  std::int64_t sequence_number = keyway::profiler::kNoSequence;
  std::int64_t id = count++;  // Greater than the ids of the inputs' nodes.
};

namespace {

using keyway::KeySet;

Tensor Unchanged(const Tensor& grad) { return grad; }

Tensor Cast(KeySet keys, const Tensor& self, DType dtype) {
  return Record("CastBackward", cast.Redispatch(keys.Below(kAutograd), self, dtype),
                {{self, &Unchanged}});
}

Tensor Matmul(KeySet keys, const Tensor& a, const Tensor& b, bool ta, bool tb) {
  const auto for_a = [=](const Tensor& g) {
    return ta ? matmul(b, g, tb, true) : matmul(g, b, false, !tb);
  };
  const auto for_b = [=](const Tensor& g) {
    return tb ? matmul(g, a, true, ta) : matmul(a, g, !ta, false);
  };
  return Record("MatmulBackward", matmul.Redispatch(keys.Below(kAutograd), a, b, ta, tb),
                {{a, for_a}, {b, for_b}});
}

Tensor Add(KeySet keys, const Tensor& self, const Tensor& other) {
  const bool broadcast = other.sizes() != self.sizes();
  const auto for_other = [=](const Tensor& g) { return broadcast ? sum_rows(g) : g; };
  return Record("AddBackward", add.Redispatch(keys.Below(kAutograd), self, other),
                {{self, &Unchanged}, {other, for_other}});
}

Tensor Relu(KeySet keys, const Tensor& self) {
  return Record("ReluBackward", relu.Redispatch(keys.Below(kAutograd), self),
                {{self, [=](const Tensor& g) { return relu_backward(g, self); }}});
}

Tensor CrossEntropy(KeySet keys, const Tensor& logits, const Tensor& labels) {
  return Record(
      "CrossEntropyBackward", cross_entropy.Redispatch(keys.Below(kAutograd), logits, labels),
      {{logits, [=](const Tensor& g) { return cross_entropy_backward(g, logits, labels); }}});
}

}  // namespace

Tensor Record(const char* name, const Tensor& output, std::vector<Edge> edges) {
  return output.WithNode(
      std::make_shared<Node>(Node{name, std::move(edges), keyway::profiler::MarkForward()}));
}

Tensor RequireGrad(const Tensor& tensor) { return tensor.WithNode(std::make_shared<Node>()); }

std::vector<Tensor> Gradients(const Tensor& loss, const std::vector<Tensor>& leaves) {
  if (loss.node() == nullptr) throw std::invalid_argument("tinynet: this loss has no gradient");
  const keyway::ExcludeKeys plain{kAutograd, kAutocast};

  // Visit the nodes newest first, so that each has its whole gradient before passing it on to its
  // inputs. Those are older, so the loop reaches the entries that it adds.
  const auto newer = [](const Node* a, const Node* b) { return a->id > b->id; };
  std::map<const Node*, Tensor, decltype(newer)> grads(newer);
  grads[loss.node().get()] = FromValues(loss.device(), loss.sizes(), {1});
  for (auto& [node, grad] : grads) {
    if (node->edges.empty()) continue;
    const keyway::Scope scope(node->name);
    keyway::profiler::MarkBackward(node->sequence_number);
    for (const Edge& edge : node->edges) {
      if (edge.input.node() == nullptr) continue;
      Tensor& sum = grads[edge.input.node().get()];
      sum = sum.defined() ? add(sum, edge.derivative(grad)) : edge.derivative(grad);
    }
    grad = {};
  }

  std::vector<Tensor> result;
  for (const Tensor& leaf : leaves) {
    const auto found = leaf.node() != nullptr ? grads.find(leaf.node().get()) : grads.end();
    if (found == grads.end()) throw std::invalid_argument("tinynet: the loss ignores a leaf");
    result.push_back(found->second);
  }
  return result;
}

// Calling an operator that has no kernel at this key, such as an in-place one, on a tensor that
// needs a gradient is an error. That is safer than a fallthrough, which would lose the gradient
// silently.
KEYWAY_LIBRARY(tinynet_autograd, lib) {
  lib.Kernel<&Cast>(cast, kAutograd);
  lib.Kernel<&Matmul>(matmul, kAutograd);
  lib.Kernel<&Add>(add, kAutograd);
  lib.Kernel<&Relu>(relu, kAutograd);
  lib.Kernel<&CrossEntropy>(cross_entropy, kAutograd);
}

}  // namespace tinynet
