// The dispatcher's locks. An operator call takes none of them unless it is a handle's first call,
// fails, or is traced.
//
// All are usable before main and after it, and are unlocked in the child of a fork. Asking for any
// of them starts the runtime: see startup.h.

#ifndef KEYWAY_DISPATCHER_BASE_LOCKS_H_
#define KEYWAY_DISPATCHER_BASE_LOCKS_H_

#include "keyway/support/mutex.h"

namespace keyway::internal {

// A thread that holds one of these may take only those that are listed after it.
support::Mutex& TraceMutex();      // The running dispatch traces and their sinks.
support::Mutex& InterestMutex();   // The list of InterestWatches.
support::Mutex& RegistryMutex();   // Operators and kernels. See Registry::Locked.
support::Mutex& KeysMutex();       // Keys' names, claims and ranks.
support::Mutex& CallbacksMutex();  // Changes to the lists of callbacks.
support::Mutex& StringsMutex();    // The interned strings.

// The fork handlers. Holding every lock across a fork means that the child never inherits state
// that another thread was in the middle of changing.
void LockAllMutexes();
void UnlockAllMutexes();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_BASE_LOCKS_H_
