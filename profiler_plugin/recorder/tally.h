// What statistics mode keeps for one name on one thread.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/numeric/bits.h"

namespace keyway::profiler::internal {

// A value that one thread writes and any thread may read. It publishes no other data, so relaxed
// accesses are enough.
template <class T>
class Shared {
 public:
  T get() const { return value_.load(std::memory_order_relaxed); }
  void set(T value) { value_.store(value, std::memory_order_relaxed); }
  void Add(T more) { set(get() + more); }

 private:
  std::atomic<T> value_;
};
using SharedNumber = Shared<std::uint64_t>;

// Sums and a histogram of durations, all in ticks. A Tally is never constructed: it starts as
// zeroed pages, of which only those that are touched take memory.
struct Tally {
  // Each power of two has 32 buckets, so a bucket's midpoint is within 1.6% of every duration in
  // it. A duration counts as at most kMaxTicks, which is several years.
  static constexpr int kFractionBits = 5;
  static constexpr int kMaxTickBits = 58;
  static constexpr std::uint64_t kMaxTicks = (std::uint64_t{1} << kMaxTickBits) - 1;
  static constexpr std::size_t kBucketCount = (kMaxTickBits - kFractionBits + 1) << kFractionBits;

  static std::size_t BucketOf(std::uint64_t ticks) {
    const std::size_t shift = 63 - kFractionBits - absl::countl_zero(ticks | (1U << kFractionBits));
    return (shift << kFractionBits) + (ticks >> shift);
  }
  static std::uint64_t LeastIn(std::size_t bucket) {
    const std::size_t shift = std::max<std::size_t>(bucket >> kFractionBits, 1) - 1;
    return (bucket - (shift << kFractionBits)) << shift;
  }

  [[gnu::always_inline]] void Count(std::uint64_t ticks) {
    sum.Add(ticks);
    if (__builtin_expect(ticks > max.get(), 0)) max.set(ticks);
    if (__builtin_expect(~ticks > inverted_min.get(), 0)) inverted_min.set(~ticks);
    buckets[BucketOf(ticks)].Add(1);
  }

  SharedNumber self;   // Leaves out the time of the events' children.
  SharedNumber total;  // An event inside another of the same name counts once.
  SharedNumber sum;    // The plain sum of the durations.
  SharedNumber max;
  SharedNumber inverted_min;  // ~min, so that the initial zero means "no event yet".
  std::array<SharedNumber, kBucketCount> buckets;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_TALLY_H_
