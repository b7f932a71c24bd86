// This program has a bug: its loss gets no gradient. docs/debugging.md finds it with the trace.

#include <exception>
#include <iostream>
#include <utility>

#include "keyway/examples/tinynet/autograd.h"
#include "keyway/examples/tinynet/ops.h"

namespace tinynet {

class Evaluator {
 public:
  explicit Evaluator(Tensor labels) : labels_(std::move(labels)), no_grad_(kAutograd) {}
  float Loss(const Tensor& logits) const { return ToValues(cross_entropy(logits, labels_))[0]; }

 private:
  Tensor labels_;
  keyway::ExcludeKeys no_grad_;
};

static void Run() {
  const Tensor logits = RequireGrad(FromValues({kCpu}, {1, 2}, {0.5F, -0.5F}));
  const Tensor labels = FromValues({kCpu}, {1}, {1});
  const Evaluator evaluator(labels);
  std::cout << "loss before training: " << evaluator.Loss(logits) << "\n";
  const Tensor loss = cross_entropy(relu(logits), labels);
  Gradients(loss, {logits});
}

}  // namespace tinynet

int main() {
  try {
    tinynet::Run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
