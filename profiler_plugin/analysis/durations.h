// The distribution of the event times in a summary row. A row keeps histograms of its times,
// because percentiles alone cannot be combined when two rows are added together.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "keyway/profiler_plugin/model/buckets.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// A set of times in nanoseconds, in memory that does not grow with their number. Up to 1,024 are
// kept exactly, and more are counted in buckets. The least and the greatest are always exact.
class Histogram {
 public:
  struct Bin {
    std::uint64_t ns;
    std::uint64_t count;
  };

  Histogram() = default;
  // The times in `bins` may have been rounded, so their true extremes are given too.
  Histogram(const std::vector<Bin>& bins, std::uint64_t min_ns, std::uint64_t max_ns);

  [[gnu::always_inline]] void Add(std::uint64_t ns) { Add({ns, 1}); }
  [[gnu::always_inline]] void Add(Bin bin) {
    if (__builtin_expect(bin.ns < min_ns_, 0)) min_ns_ = bin.ns;
    if (__builtin_expect(bin.ns > max_ns_, 0)) max_ns_ = bin.ns;
    Count(bin);
  }
  Histogram& operator+=(const Histogram& other);

  std::uint64_t count() const { return count_; }
  // Both are 0 if there are no times.
  std::uint64_t min_ns() const { return std::min(min_ns_, max_ns_); }
  std::uint64_t max_ns() const { return max_ns_; }
  // The times, shortest first.
  std::vector<Bin> Bins() const;

 private:
  // No bucket is at or after this one.
  static constexpr std::size_t kExact = std::size_t{1} << 32;

  [[gnu::always_inline]] void Count(Bin bin) {
    count_ += bin.count;
    const std::size_t place = BucketOf(bin.ns) - first_bucket_;
    if (__builtin_expect(place >= values_.size(), 0)) return CountOutsideBuckets(bin);
    values_[place] += bin.count;
  }
  void CountOutsideBuckets(Bin bin);

  // The counts of the buckets from `first_bucket_` on. If that is kExact, the times themselves.
  std::vector<std::uint64_t> values_;
  std::size_t first_bucket_ = kExact;
  std::uint64_t count_ = 0;
  std::uint64_t min_ns_ = UINT64_MAX;
  std::uint64_t max_ns_ = 0;
};

// What a row keeps in FunctionEvent::internal_durations.
struct Durations {
  Histogram cpu;
  Histogram device;  // Of the same events, including those that have no device time.
};

// Sets a row's minimum, maximum and percentile fields, and its histograms. The events that are only
// in `durations.cpu` are taken to have no device time.
void SetDurations(Durations durations, FunctionEvent& row);

// A row's histograms. A row of a single event stores none, so they are made from its times.
Durations DurationsOf(const FunctionEvent& row);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
