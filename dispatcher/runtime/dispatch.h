// The dispatch rules, applied under the lock to a boxed frame for which the table has nothing.

#ifndef KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
#define KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

// How one dispatch came out, taken under the registry's lock so that its parts agree.
struct Decision {
  // A call's keys are gathered afresh, and anything else goes by `given`. `declined_by` is for
  // Entrance::kDecline.
  Decision(const Frame& call, Entrance how, KeySet given, const KernelCode* declined_by = nullptr);

  const Entry& entry() const { return Entry::Of(frame.table); }

  const Frame& frame;
  Entrance entrance;
  const Kernel* declining;
  Key backend;  // The call's highest, which `resolution` is for.
  Resolution resolution;
  KeySet wanted;         // Before the fallthroughs were taken out.
  KeySet keys;           // After.
  const Kernel* kernel;  // Null if there is none.
  bool is_for_backend;   // Whether `kernel` was registered for this layer on this backend alone.
  // If the composite names this layer and yet does not run, the kernel that is the reason.
  const Kernel* fused = nullptr;
};

// Decides, traces and runs one dispatch.
void DispatchUnderLock(Frame& frame, Entrance entrance, KeySet wanted,
                       const KernelCode* declining = nullptr);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_DISPATCH_H_
