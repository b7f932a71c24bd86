// The distribution of the event times in a summary row. A row keeps histograms of its times,
// because percentiles alone cannot be combined when two rows are added together.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct Percentiles {
  double min_us = 0;
  double max_us = 0;
  double p50_us = 0;
  double p90_us = 0;
  double p99_us = 0;
};

// For each distinct duration, the number of events that took that long.
class Histogram {
 public:
  struct Bin {
    double ns;
    std::uint64_t count;
  };

  Histogram() = default;
  // `bins` must be sorted by ascending time.
  explicit Histogram(std::vector<Bin> bins) : bins_(std::move(bins)) {}

  const std::vector<Bin>& bins() const { return bins_; }

  // Returns a copy of bounded size. Up to 128 bins are kept exactly. If there are more, each time
  // is rounded by at most 0.8%, and bins that become equal are merged.
  Histogram Compacted() const;
  // Adds the counts of `other`, and compacts the result.
  Histogram& operator+=(const Histogram& other);

  // The spread of a histogram whose times have not been rounded.
  Percentiles ExactPercentiles() const;
  // The spread of a histogram whose times may have been rounded. Rounding loses the exact minimum
  // and maximum, so the caller supplies them, and the percentiles are clamped to that range.
  Percentiles PercentilesWithin(double min_us, double max_us) const;

 private:
  std::vector<Bin> bins_;
};

// Collects the times of a row's events, which are whole nanoseconds. At first each time is stored
// individually. Once a row has many events, its short times are counted in a table instead. This
// saves most of the memory, because a row can have very many events only if most of them are short.
class DurationCollector {
 public:
  void Add(double ns) {
    ++count_;
    if (ns < static_cast<double>(short_counts_.size())) {
      ++short_counts_[static_cast<std::size_t>(ns)];
    } else {
      Keep(ns);
    }
  }
  void AddZeros(std::uint64_t count) {
    count_ += count;
    zeros_ += count;
  }

  std::uint64_t count() const { return count_; }
  // Consumes the times, and returns their histogram with no rounding.
  Histogram ToHistogram() &&;

 private:
  void Keep(double ns);

  std::vector<double> kept_;                 // The times that are stored individually.
  std::vector<std::uint32_t> short_counts_;  // Indexed by nanoseconds. Empty for a small row.
  std::uint64_t zeros_ = 0;
  std::uint64_t count_ = 0;
};

// Sets the minimum, maximum and percentile fields of `row`.
void SetPercentiles(const Percentiles& cpu, const Percentiles& device, FunctionEvent& row);

// The histograms that a row of several events keeps in FunctionEvent::internal_durations.
struct Durations {
  Histogram cpu;
  Histogram device;
};

// Returns a row's histograms. A row of a single event stores none, so they are rebuilt from that
// event's times.
Durations DurationsOf(const FunctionEvent& row);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
