// The out-of-line path: the dispatch rules, applied to a boxed frame.

#ifndef KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
#define KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_

#include <atomic>

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/observer.h"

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

// For when the table has nothing: a run-time layer, a trace, a missing kernel or a registration
// seen half done.
[[gnu::cold]] void DispatchRare(Frame& frame, Entrance entrance, KeySet wanted);

[[gnu::always_inline]] inline void Run(const KernelCode& kernel, Frame& frame, Entrance entrance,
                                       KeySet keys) {
  auto* run = kernel.boxed;
  if (entrance != Entrance::kRedispatch && IsWatched(process_context.operator_gate)) {
    run = &Observer::Run;
  }
  run(kernel, frame, keys);
}

// Runs what `wanted` selects, which leaves the result in the frame. Returns false, having done
// nothing, if the table has nothing.
[[gnu::always_inline]] inline bool TryDispatch(Frame& frame, Entrance entrance, KeySet wanted) {
  const KeySet keys = frame.table->WithoutFallthroughs(wanted);
  const KernelCode* const kernel = frame.table->KernelAt(LowestBitFast(keys.bits()));
  if (__builtin_expect(kernel == nullptr, 0)) return false;
  Run(*kernel, frame, entrance, keys);
  return true;
}

[[gnu::always_inline]] inline void Dispatch(Frame& frame, Entrance entrance, KeySet wanted) {
  if (!TryDispatch(frame, entrance, wanted)) DispatchRare(frame, entrance, wanted);
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
