// Captures the operators that a function calls, and replays them on other inputs.

#ifndef KEYWAY_EXAMPLES_TINYNET_GRAPH_H_
#define KEYWAY_EXAMPLES_TINYNET_GRAPH_H_

#include <cstdint>
#include <functional>
#include <set>
#include <vector>

#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {

class Graph {
 public:
  using Tensors = std::vector<Tensor>;

  // Runs `function` once, on this thread. A tensor from outside it that is not an input, such as a
  // weight, is shared by all replays.
  Graph(const std::function<Tensors(const Tensors&)>& function, Tensors inputs);

  // Calls the same operators, which a profile shows inside graph_<id>_replay. Throws unless there
  // are as many inputs as at the capture.
  Tensors Replay(const Tensors& inputs) const;

  std::int64_t id() const { return id_; }

  // The fallback at kCapture.
  static void Capture(keyway::BoxedCall& call);

 private:
  // One captured call. It keeps its tensors alive, so that no other tensor can reuse their ids.
  struct Step {
    keyway::Operator op;
    std::vector<keyway::OwnedValue> args;
    Tensors results;
  };

  void SaveHostWrites(const Tensor& tensor);

  std::int64_t id_;
  Tensors inputs_;
  std::vector<Step> steps_;
  Tensors outputs_;
  // The ids of the tensors that a factory, such as `empty`, has made and nothing has used yet.
  std::set<const void*> unused_;
};

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_GRAPH_H_
