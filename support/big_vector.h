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

// Makes room for `count` elements that are all about to be written. Asking for their pages at once
// is about twice as fast as touching them one by one.
void Prefault(void* memory, std::size_t bytes) noexcept;
template <class T>
void ReserveToFill(BigVector<T>& vector, std::size_t count) {
  if (count <= vector.capacity()) return;
  vector.reserve(count);
  Prefault(vector.data(), count * sizeof(T));
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_BIG_VECTOR_H_
