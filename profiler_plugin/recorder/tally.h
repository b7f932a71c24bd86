// What statistics mode keeps for one name on one thread.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/base/config.h"
#include "keyway/profiler_plugin/model/buckets.h"

namespace keyway::profiler::internal {

// A value that one thread writes and any thread may read. It publishes no other data, so relaxed
// accesses are enough.
template <class T>
class Shared {
 public:
  T get() const {
    T value;
    __atomic_load(&value_, &value, __ATOMIC_RELAXED);
    return value;
  }
  // For the writer, which cannot race with itself. Unlike get, it can be part of another
  // instruction.
  T own() const { return value_; }
  void set(T value) { __atomic_store(&value_, &value, __ATOMIC_RELAXED); }
  void Add(T more) {
#if defined(__x86_64__) && !defined(ABSL_HAVE_THREAD_SANITIZER)
    // Compilers do not join an atomic load and store into this one instruction.
    static_assert(sizeof(T) == 8);
    __asm__("add{q %1, %0| %0, %1}" : "+m"(value_) : "er"(more) : "cc");
#else
    set(get() + more);
#endif
  }

 private:
  T value_;
};
using SharedNumber = Shared<std::uint64_t>;

// Sums and a histogram of durations, all in ticks. A Tally is never constructed: it starts as
// zeroed pages, of which only those that are touched take memory.
struct Tally {
  [[gnu::always_inline]] void Count(std::uint64_t ticks) {
    sum.Add(ticks);
    if (__builtin_expect(ticks > max.own(), 0)) max.set(ticks);
    if (__builtin_expect(ticks < min.own(), 0)) min.set(ticks);
    buckets[BucketOf(ticks)].Add(1);
  }

  // Calls `visit(bucket, count)` for each bucket that is not empty. Safe on any thread.
  template <class Visit>
  void ForEachBucket(Visit visit) const {
    // Those outside the extremes are empty, and reading them would fault in untouched pages.
    const std::uint64_t longest = max.get();
    for (std::size_t i = BucketOf(std::min(min.get(), longest)); i <= BucketOf(longest); ++i) {
      if (const std::uint64_t count = buckets[i].get(); count > 0) visit(i, count);
    }
  }

  SharedNumber self;   // Leaves out the time of the events' children.
  SharedNumber total;  // An event inside another of the same name counts once.
  SharedNumber sum;    // The plain sum of the durations.
  SharedNumber max;
  SharedNumber min;  // Whoever makes the Tally sets this to the largest number.
  std::array<SharedNumber, kDurationBuckets> buckets;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_
