// How the registration of callbacks tells interest.cpp of a change. Call these without
// CallbacksMutex().

#ifndef KEYWAY_DISPATCHER_RUNTIME_INTEREST_HOOK_H_
#define KEYWAY_DISPATCHER_RUNTIME_INTEREST_HOOK_H_

#include "keyway/dispatcher/callbacks.h"

namespace keyway::internal {

// Tells each InterestWatch whose last notice is out of date.
void NotifyInterestWatches() noexcept;

// The same after some thread has gained (1) or lost (-1) this pair of its own.
void CountThreadCallbacks(const Callbacks& pair, int change) noexcept;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_INTEREST_HOOK_H_
