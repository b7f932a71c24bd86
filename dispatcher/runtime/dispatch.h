// The dispatch rules, applied under the lock to a boxed frame for which the table has nothing.

#ifndef KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
#define KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_

#include <atomic>

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

// Whether any dispatch trace is on. Relaxed: the trace's own state is behind Mutex::kTrace.
extern std::atomic<bool> tracing;

// How one dispatch came out, taken under the registry's lock so that its parts agree.
struct Decision {
  // A redispatch goes by `given`. A call's keys are gathered afresh.
  Decision(const Frame& call, Entrance how, KeySet given);

  const Entry& entry() const { return Entry::Of(frame.table); }

  const Frame& frame;
  Entrance entrance;
  Resolution resolution;
  KeySet wanted;         // Before the fallthroughs were taken out.
  KeySet keys;           // After.
  const Kernel* kernel;  // Null if there is none.
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
