#include "keyway/tests/testing/allocations.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

thread_local std::size_t count = 0;
thread_local bool (*should_fail)() = nullptr;

void* Allocate(std::size_t size, std::align_val_t alignment = {}) {
  ++count;
  if (should_fail != nullptr && should_fail()) throw std::bad_alloc();
  void* memory = nullptr;
  const std::size_t at_least = alignof(std::max_align_t);
  if (posix_memalign(&memory, std::max(static_cast<std::size_t>(alignment), at_least), size) != 0) {
    std::abort();
  }
  return memory;
}

}  // namespace

std::size_t AllocationCount() { return count; }
void FailAllocationsIf(bool (*condition)()) { should_fail = condition; }

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size) { return Allocate(size); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  try {
    return Allocate(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
void* operator new(std::size_t size, std::align_val_t align) { return Allocate(size, align); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
