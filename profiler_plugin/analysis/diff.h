// Compares two summaries by self time: on the device for device work, and on the CPU for the rest.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DIFF_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DIFF_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct DiffOptions {
  // If set, a row or total that has slowed by more than this percentage is over the threshold, and
  // so is a new row. The time in no operator is only shown.
  std::optional<double> threshold_percent;
  // A row that changed by less is not listed, and no smaller change is over the threshold. If it is
  // not set, every row is listed, and a row must have grown by 1% of the earlier total to be over.
  std::optional<double> min_us;
};

// How one row or total differs between the summaries. A side's count is 0 if that summary lacks the
// row.
struct Change {
  struct Side {
    double us = 0;
    std::int64_t count = 0;
  };

  double us() const { return after.us - before.us; }
  bool in_both() const { return before.count > 0 && after.count > 0; }

  std::string name;
  Side before;
  Side after;
  bool on_device = false;
  bool is_over_threshold = false;
};

struct Diff {
  std::vector<Change> rows;    // Only those that changed, with the largest change first.
  std::vector<Change> totals;  // Unless zero in both summaries.
  std::size_t count_over_threshold = 0;
  std::vector<std::string> warnings;  // From both summaries, prefixed "Before: " or "After: ".
};

Diff Compare(const Summary& before, const Summary& after, const DiffOptions& options);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DIFF_H_
