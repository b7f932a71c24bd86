// Says what each of PyTorch's events is to keyway: an operator, a graph or a scope.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_EVENT_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_EVENT_NAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/torch/layout.h"

namespace keyway::pytorch {

// An event with more inputs than this is recorded without them.
inline constexpr std::size_t kMaxInputs = 255;

// What follows "graph_<id>_" in the name of a range around an Inductor graph.
inline constexpr std::string_view kInductorGraphName = "inductor_wrapper_call";

// An operator if it has `op`, a graph if it has `graph_id`, and otherwise a scope.
struct EventName {
  std::optional<Operator> op;
  std::optional<std::int64_t> graph_id;

  // The lookup key: `schema` for an operator that came through PyTorch's dispatcher, and otherwise
  // `text` and `input_count`.
  const FunctionSchema* schema = nullptr;
  std::string text;
  std::size_t input_count = 0;

  bool is_mode_range = false;  // Whether it is the range around a TorchDispatchMode's handler.
};

// Safe on any thread. A name that has been seen before takes no lock. The result is never freed.
const EventName& NameOf(const RecordFunction& function);

// Makes NameOf forget all operators when one is deregistered. Names are cached by the address of
// the schema, which a later operator could reuse.
void WatchForUnloadedOperators();

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_EVENT_NAMES_H_
