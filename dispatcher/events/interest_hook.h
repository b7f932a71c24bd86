// How callbacks.cpp tells interest.cpp that callbacks were added or removed. The caller must not
// hold CallbacksMutex(), which comes after InterestMutex() in the lock order.

#ifndef KEYWAY_DISPATCHER_EVENTS_INTEREST_HOOK_H_
#define KEYWAY_DISPATCHER_EVENTS_INTEREST_HOOK_H_

#include "keyway/dispatcher/callbacks.h"

namespace keyway::internal {

// Tells each InterestWatch whose last notice is out of date.
void NotifyInterestWatches() noexcept;

// Records that a thread has added (`change` is 1) or removed (-1) a pair of thread callbacks, and
// then notifies the watches.
void CountThreadCallbacks(const Callbacks& pair, int change) noexcept;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_INTEREST_HOOK_H_
