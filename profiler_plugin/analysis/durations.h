// The spread of a row's times, in a form that can be added to another's.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct Spread {
  double min_us = 0;
  double max_us = 0;
  double p50_us = 0;
  double p90_us = 0;
  double p99_us = 0;
};

// How many events took each time.
class Histogram {
 public:
  struct Bin {
    double ns;
    std::uint64_t count;
  };

  Histogram() = default;
  // The bins are in ascending order.
  explicit Histogram(std::vector<Bin> bins) : bins_(std::move(bins)) {}

  const std::vector<Bin>& bins() const { return bins_; }

  // A few times are kept exactly. More are rounded, by at most 0.8%, so that its size stays small.
  Histogram Compacted() const;
  // The sum is compacted.
  Histogram& operator+=(const Histogram& other);

  // The first is for one that has not been rounded. Rounding loses the extremes, so the second is
  // given them.
  Spread ExactSpread() const;
  Spread SpreadWithin(double min_us, double max_us) const;

 private:
  std::vector<Bin> bins_;
};

// Gathers a row's times, which are whole nanoseconds. A row can have very many events only if most
// of them are short, so the short ones of a large row are counted in a table instead of being kept.
class Times {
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
  Histogram Exactly() &&;

 private:
  void Keep(double ns);

  std::vector<double> kept_;
  std::vector<std::uint32_t> short_counts_;  // By time.
  std::uint64_t zeros_ = 0;
  std::uint64_t count_ = 0;
};

void SetSpreads(const Spread& cpu, const Spread& device, FunctionEvent& row);

// What a row of several events keeps of their times.
struct Durations {
  Histogram cpu;
  Histogram device;
};

// Also for a row of one event, which keeps none.
Durations DurationsOf(const FunctionEvent& row);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
