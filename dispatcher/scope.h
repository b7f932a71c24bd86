// Named ranges of a program, which callbacks, and so profiles, see beside its operators.

#ifndef KEYWAY_DISPATCHER_SCOPE_H_
#define KEYWAY_DISPATCHER_SCOPE_H_

#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway {

namespace internal {

// The common part of Scope and GraphScope.
class ScopeBase {
 public:
  ScopeBase(const ScopeBase&) = delete;
  ScopeBase& operator=(const ScopeBase&) = delete;

 protected:
  ScopeBase(bool is_graph, std::int64_t graph_id, StringRef name, const ScopeArguments* arguments) {
    if (__builtin_expect(IsWatched(process_context.scope_gate), 0))
      Start(is_graph, graph_id, name, arguments);
  }
  ~ScopeBase() {
    if (__builtin_expect(label_ != nullptr, 0)) End();
  }

 private:
  void Start(bool is_graph, std::int64_t graph_id, StringRef name,
             const ScopeArguments* arguments) noexcept;
  void End() noexcept;
  const ScopeLabel* CopyName(bool is_graph, std::int64_t graph_id, StringRef name) noexcept;
  void FreeName(const ScopeLabel* label) noexcept;

  // Null if no callback saw the start. The other members must not be read in that case.
  const ScopeLabel* label_ = nullptr;
  // The only pair that saw the start. If its `pair` is null, `observation_` has them instead.
  StartedPair sole_;
  Observation observation_;
  // For a name that is not interned. Its text is in `short_name_`, or else on the heap.
  ScopeLabel own_label_;
  char short_name_[128];
};

}  // namespace internal

// Marks the rest of a C++ scope.
//
//   keyway::Scope scope("load batch");
//   keyway::Scope request("request", {{"id", 42}, {"model", model_name}});
//
// The name may be any string, and need not outlive the constructor. While nobody watches, a Scope
// costs a few loads. Otherwise it costs about what an observed operator call does, if its name is
// one of the first 4,096 to be repeated; any other name is copied, to the heap if it is over 127
// bytes. It never throws, and should end on the thread that began it.
class [[nodiscard]] Scope : internal::ScopeBase {
 public:
  explicit Scope(StringRef name) : ScopeBase(false, 0, name, nullptr) {}
  // The arguments need not outlive the constructor either. They do not set a summary's rows apart.
  Scope(StringRef name, ScopeArguments arguments) : ScopeBase(false, 0, name, &arguments) {}
};

// A Scope around one run of a compiled graph. The id is part of its name, so that two graphs from
// one compiler never share a row in a profile, and the events inside it carry the id.
//
//   keyway::GraphScope graph(3, "inductor_wrapper_call");  // graph_3_inductor_wrapper_call
class [[nodiscard]] GraphScope : internal::ScopeBase {
 public:
  GraphScope(std::int64_t graph_id, StringRef name) : ScopeBase(true, graph_id, name, nullptr) {}
  GraphScope(std::int64_t graph_id, StringRef name, ScopeArguments arguments)
      : ScopeBase(true, graph_id, name, &arguments) {}
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_SCOPE_H_
