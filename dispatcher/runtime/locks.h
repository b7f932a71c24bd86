#ifndef KEYWAY_DISPATCHER_RUNTIME_LOCKS_H_
#define KEYWAY_DISPATCHER_RUNTIME_LOCKS_H_

#include <mutex>

namespace keyway::internal {

// The dispatcher's locks, in the order in which they may be taken. A call takes none of them unless
// it is a handle's first, fails, or is traced.
enum class Mutex : unsigned char {
  kTrace,
  kInterest,
  kRegistry,
  kKeys,
  kCallbacks,
  kStrings,
  kCount
};

// Usable before main and after it, and free in the child of a fork.
[[nodiscard]] std::unique_lock<std::mutex> Lock(Mutex mutex);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_LOCKS_H_
