// Linking this replaces operator new with one that counts, and can fail.

#ifndef KEYWAY_TESTS_TESTING_ALLOCATIONS_H_
#define KEYWAY_TESTS_TESTING_ALLOCATIONS_H_

#include <cstddef>

// How often this thread has called operator new.
std::size_t AllocationCount();

// From now on, this thread's operator new fails whenever `condition` returns true. Null ends that.
void FailAllocationsIf(bool (*condition)());

// The allocations of a hundred runs of `function`, after one run to warm it up.
template <class Function>
std::size_t WarmAllocations(Function function) {
  function();
  const std::size_t before = AllocationCount();
  for (int i = 0; i < 100; ++i) function();
  return AllocationCount() - before;
}

#endif  // KEYWAY_TESTS_TESTING_ALLOCATIONS_H_
