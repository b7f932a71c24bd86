// The buckets of keyway's one kind of histogram, for durations in any unit. Each value below 256
// has a bucket of its own, and each power of two from there on has 128. So the middle of a bucket
// is within 0.4% of all that is in it. Statistics round twice, in ticks and then in nanoseconds,
// which still keeps every percentile within the 1% that is promised.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_BUCKETS_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_BUCKETS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace keyway::profiler::internal {

inline constexpr int kFractionBits = 7;
inline constexpr std::size_t kDurationBuckets = (64 - kFractionBits + 1) << kFractionBits;

inline std::size_t BucketOf(std::uint64_t value) {
  const unsigned shift = 63 ^ __builtin_clzll((value >> kFractionBits) | 1);
  return (shift << kFractionBits) + (value >> shift);
}

inline std::uint64_t MiddleOf(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket >> kFractionBits, 1) - 1;
  return ((bucket - (shift << kFractionBits)) << shift) + ((std::uint64_t{1} << shift) / 2);
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_BUCKETS_H_
