// The spread of a row's times, in a form that can be added to another's.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_

#include <cstdint>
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

// It reorders `ns`.
Spread ExactSpread(std::vector<double>& ns);

// A few times are kept exactly. More are rounded, by at most 0.8%, so that its size stays small.
class Histogram {
 public:
  Histogram() = default;
  Histogram(double ns, std::uint64_t count) : bins_{{ns, count}} {}
  explicit Histogram(const std::vector<double>& ns);

  Histogram& operator+=(const Histogram& other);

  // The extremes are given, since rounding loses them.
  Spread SpreadWithin(double min_us, double max_us) const;

 private:
  struct Bin {
    double ns;
    std::uint64_t count;
  };

  std::vector<Bin> bins_;  // In ascending order.
};

void SetSpreads(const Spread& cpu, const Spread& device, FunctionEvent& row);

// What a row of several events keeps of their times.
struct Durations {
  Histogram cpu;
  Histogram device;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DURATIONS_H_
