// What the boxed path does around two kinds of kernel. One that owns state is pinned while it runs,
// so that the state can be destroyed after its removal. A backend's fallback tells the callbacks
// that the call has fallen back. Other kernels have no wrapper, and pay for neither.

#ifndef KEYWAY_DISPATCHER_CORE_WRAPPERS_H_
#define KEYWAY_DISPATCHER_CORE_WRAPPERS_H_

#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/core/entry.h"

namespace keyway::internal {

// A call may find this record just before its removal, and run it long after. So it is never freed,
// and is reused only for the same code at the same place of the same operator.
struct StatefulKernel : Kernel {
  enum class Stage : unsigned char {
    kRegistered,  // Or retired, while the pins are being flushed.
    kAwaitsLastCall,
    kFree,
  };

  Place place;
  Retirable life;
  // These are guarded by RegistryMutex().
  mutable Stage stage;
  StatefulKernel* next_of_operator;
  StatefulKernel* next_of_library;
};

// Sets `kernel.boxed` to the wrapper that it needs at `place`, if any.
void Wrap(Kernel& kernel, Place place);

// Does what the wrapper does. But where that would dispatch the call again, because the kernel was
// removed after the call had found it, this returns false.
bool RunUnlessRemoved(const Kernel& kernel, Frame& frame, KeySet keys);

// Returns a record in an operator's list that has taken over `kernel`'s state, and adds it to a
// Library's list. The caller must hold RegistryMutex().
const Kernel& AdoptState(Kernel& kernel, Place place, StatefulKernel*& of_operator,
                         StatefulKernel*& of_library);

// Destroys the state of a Library's kernels, now or when their last calls leave. They must have
// been unregistered, and the caller must hold no lock.
void RetireAll(StatefulKernel* of_library);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_WRAPPERS_H_
