#include "keyway/examples/tinynet/graph.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

std::atomic<std::int64_t> next_id{2};  // SpiralModel uses the graph ids 0 and 1.
thread_local Graph* capturing = nullptr;

Graph::Tensors TensorsIn(keyway::ValueView value) {
  Graph::Tensors tensors;
  value.ForEach<Tensor>([&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

}  // namespace

Graph::Graph(const std::function<Tensors(const Tensors&)>& function, Tensors inputs)
    : id_(next_id++), inputs_(std::move(inputs)) {
  struct Restore {
    ~Restore() { capturing = outer; }
    Graph* outer;
  } const restore{std::exchange(capturing, this)};
  const keyway::IncludeKeys capture{kCapture};
  outputs_ = function(inputs_);
  const keyway::ExcludeKeys done{kCapture};
  for (const Tensor& output : outputs_) SaveHostWrites(output);
}

// The host can fill a new tensor through data(), which calls no operator and so is not captured. At
// such a tensor's first use, this saves its values and adds a step that copies them back in.
void Graph::SaveHostWrites(const Tensor& tensor) {
  if (unused_.erase(tensor.id()) == 0) return;
  Tensor values = empty(tensor.device(), tensor.sizes(), tensor.dtype());
  Step& step = steps_.emplace_back(Step{copy_, {}, {}});
  step.args.emplace_back(tensor.WithNode(nullptr));
  step.args.emplace_back(copy_(values, tensor.WithNode(nullptr)));
}

void Graph::Capture(keyway::BoxedCall& call) {
  const keyway::ExcludeKeys only_the_outermost{kCapture};
  Step step{call.op(), {}, {}};
  bool is_factory = true;
  const auto keep = [&](const Tensor& tensor) {
    is_factory = false;
    capturing->SaveHostWrites(tensor);
    return tensor;
  };
  for (const keyway::ValueView argument : call.args())
    step.args.push_back(argument.Replace<Tensor>(keep));
  call.Redispatch();
  step.results = TensorsIn(call.result());
  for (const Tensor& result : step.results) {
    if (is_factory) capturing->unused_.insert(result.id());
  }
  capturing->steps_.push_back(std::move(step));
}

Graph::Tensors Graph::Replay(const Tensors& inputs) const {
  if (inputs.size() != inputs_.size())
    throw std::invalid_argument("tinynet: wrong number of inputs");
  const keyway::GraphScope scope(id_, "replay");

  std::map<const void*, Tensor> by_captured_id;
  const auto bind = [&](const Tensors& captured, const Tensors& replayed) {
    for (std::size_t i = 0; i < captured.size(); ++i)
      by_captured_id[captured[i].id()] = replayed.at(i);
  };
  const auto look_up = [&](const Tensor& captured) {
    const auto found = by_captured_id.find(captured.id());
    return found != by_captured_id.end() ? found->second : captured;
  };

  bind(inputs_, inputs);
  for (const Step& step : steps_) {
    std::vector<keyway::OwnedValue> args;
    args.reserve(step.args.size());
    for (const keyway::ValueView argument : step.args)
      args.push_back(argument.Replace<Tensor>(look_up));
    keyway::ResultRoom room;
    bind(step.results, TensorsIn(step.op.CallBoxed(args, &room)));
  }
  return keyway::ValueView(outputs_).Replace<Tensor>(look_up).As<Tensors>();
}

KEYWAY_LIBRARY(tinynet_graph, lib) { lib.Fallback(kCapture, &Graph::Capture); }

}  // namespace tinynet
