// Runs the callbacks for one event. They are paired here, in keyway's own files, which are always
// built with exceptions.

#ifndef KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
#define KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_

#include <atomic>
#include <cstddef>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"

namespace keyway::internal {

// Immutable and never freed, so that an event can hold one without a lock or a count.
// Equal lists are one object.
struct CallbackList {
  const Callbacks* callbacks;
  std::size_t size;

  // Most operators are seen by one pair, such as a profiler's, while any others are gated off. As
  // long as `others` is down, that pair is `sole`, and there is nothing to loop over or to test.
  Gate others;
  Callbacks sole;
};

// Never null. Stored with release under Mutex::kCallbacks, and loaded with acquire.
extern std::atomic<const CallbackList*> process_callbacks;

inline bool Wants(const Callbacks& callbacks, Event::Kind kind) {
  if (kind == Event::Kind::kOperator) return callbacks.operators;
  return kind == Event::Kind::kScope ? callbacks.scopes : callbacks.graphs;
}

class Observer {
 public:
  // Runs an operator's kernel between its callbacks.
  static void Run(const KernelCode& kernel, Frame& frame, KeySet keys);

  // The two halves for a scope. Start returns whether End has anything to do.
  static bool Start(const Event& event, Observation& observation) noexcept;
  static void End(const Event& event, const Observation& observation) noexcept;

 private:
  class Call;
  static void RunWithMany(const KernelCode& kernel, Frame& frame, KeySet keys);
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
