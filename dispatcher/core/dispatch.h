// The last resort of the slow path: when a boxed call finds a null table entry, the dispatch rules
// are applied to it under the registry's lock.

#ifndef KEYWAY_DISPATCHER_CORE_DISPATCH_H_
#define KEYWAY_DISPATCHER_CORE_DISPATCH_H_

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"

namespace keyway::internal {

// The outcome of one dispatch and the reasons for it. The constructor works all of it out under the
// registry's lock, so the fields are consistent with each other.
struct Decision {
  // For a new call (see IsCall), the keys are gathered again from the arguments and the thread. Any
  // other entrance uses `given`. `declined_by` is set only for Entrance::kDecline.
  Decision(const Frame& call, Entrance how, KeySet given, const KernelCode* declined_by = nullptr);

  const Entry& entry() const { return Entry::Of(frame.op); }

  const Frame& frame;
  Entrance entrance;
  const Kernel* declining;
  Key backend;  // The call's highest backend. `resolution` is worked out for this backend.
  Resolution resolution;
  KeySet wanted;         // The call's keys, including fallthroughs.
  KeySet keys;           // The call's keys, without fallthroughs.
  const Kernel* kernel;  // Null if there is none.
  bool is_for_backend;   // Whether `kernel` was registered for this layer on this backend alone.
  // Set if the operator's composite names this layer but does not run. See Rules::FusedKernel.
  const Kernel* fused = nullptr;
};

// Tells the callbacks that a call now goes to the highest backend of `keys`, or to its fallback.
inline void NoteReroute(const Frame& frame, KeySet keys, bool falls_back = false) {
  if (!IsWatched(process_context.operator_gate)) return;
  const Key backend = (keys & KeySet::Backends()).Highest();
  if (backend != Key()) ObserveReroute(frame, backend, falls_back);
}

// The kernel for `keys`, from which this takes the fallthroughs. Null if only a Decision can tell.
const KernelCode* FindWithoutLock(const Entry& entry, KeySet& keys);

// Decides, traces and runs one dispatch.
void DispatchUnderLock(Frame& frame, Entrance entrance, KeySet wanted,
                       const KernelCode* declining = nullptr);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_DISPATCH_H_
