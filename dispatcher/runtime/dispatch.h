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

// Dispatches under the lock: when tracing, when the kernel is missing, or when a registration was
// seen half done.
void DispatchWithCare(Frame& frame, Entrance entrance, KeySet wanted);

inline void Run(const Kernel& kernel, Frame& frame, Entrance entrance, KeySet keys) {
  if (entrance != Entrance::kRedispatch && IsWatched(process_context.operator_gate)) {
    return Observer::Run(kernel, frame, keys);
  }
  kernel.boxed(kernel, frame, keys);
}

// Runs what `wanted` selects, which leaves the result in the frame.
[[gnu::always_inline]] inline void Dispatch(Frame& frame, Entrance entrance, KeySet wanted) {
  const Entry& entry = Entry::Of(frame.table);
  const KeySet keys = entry.WithoutFallthroughs(wanted);
  const auto index = __builtin_expect((keys.bits() & kRunTimeLayerBits) != 0, 0)
                         ? static_cast<unsigned>(HighestByRank(keys.bits()))
                         : LowestBitFast(keys.bits());
  const Kernel* const kernel = entry.kernels[index].load(std::memory_order_acquire);
  if (__builtin_expect(kernel == nullptr || tracing.load(std::memory_order_relaxed), 0)) {
    return DispatchWithCare(frame, entrance, wanted);
  }
  Run(*kernel, frame, entrance, keys);
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
