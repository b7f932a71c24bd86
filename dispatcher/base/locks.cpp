#include "keyway/dispatcher/base/locks.h"

#include <array>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/base/startup.h"
#include "keyway/support/mutex.h"

namespace keyway::internal {
namespace {

// In the order in which the locks may be taken.
enum Index : unsigned char { kTrace, kInterest, kRegistry, kKeys, kCallbacks, kStrings, kCount };

std::array<support::Mutex, kCount>& AllMutexes() {
  StartRuntimeOnce();
  static std::array<support::Mutex, kCount> mutexes;
  return mutexes;
}

}  // namespace

support::Mutex& TraceMutex() { return AllMutexes()[kTrace]; }
support::Mutex& InterestMutex() { return AllMutexes()[kInterest]; }
support::Mutex& RegistryMutex() { return AllMutexes()[kRegistry]; }
support::Mutex& KeysMutex() { return AllMutexes()[kKeys]; }
support::Mutex& CallbacksMutex() { return AllMutexes()[kCallbacks]; }
support::Mutex& StringsMutex() { return AllMutexes()[kStrings]; }

// The analysis cannot follow locks that are taken in a loop.
ABSL_NO_THREAD_SAFETY_ANALYSIS void LockAllMutexes() {
  for (support::Mutex& mutex : AllMutexes()) mutex.lock();
}

ABSL_NO_THREAD_SAFETY_ANALYSIS void UnlockAllMutexes() {
  for (support::Mutex& mutex : AllMutexes()) mutex.unlock();
}

}  // namespace keyway::internal
