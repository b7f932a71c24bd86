// Memory for the few things that can be very large. It is taken only as it is touched, and goes
// straight back to the system when freed.
//
// It does not ask for huge pages. Getting one stalls an operator that is being timed, and on a
// virtual machine that returns free memory to its host, they cost five times as much to touch.

#ifndef KEYWAY_SUPPORT_BIG_VECTOR_H_
#define KEYWAY_SUPPORT_BIG_VECTOR_H_

#include <cstddef>
#include <vector>

namespace keyway::support {

// As operator new and delete.
void* AllocateBig(std::size_t bytes);
void FreeBig(void* memory, std::size_t bytes) noexcept;

template <class T>
struct BigAllocator {
  using value_type = T;

  BigAllocator() = default;
  template <class U>
  explicit BigAllocator(BigAllocator<U> /*other*/) {}

  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  T* allocate(std::size_t count) { return static_cast<T*>(AllocateBig(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { FreeBig(memory, count * sizeof(T)); }
  // NOLINTEND(readability-identifier-naming)

  friend bool operator==(BigAllocator /*a*/, BigAllocator /*b*/) { return true; }
  friend bool operator!=(BigAllocator /*a*/, BigAllocator /*b*/) { return false; }
};

template <class T>
using BigVector = std::vector<T, BigAllocator<T>>;

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_BIG_VECTOR_H_
