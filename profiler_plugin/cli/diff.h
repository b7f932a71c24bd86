#ifndef KEYWAY_PROFILER_PLUGIN_CLI_DIFF_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_DIFF_H_

#include <cstddef>
#include <optional>
#include <string>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::cli {

struct DiffOptions {
  std::optional<double> threshold_percent;
  double min_us = 0;  // Smaller changes are neither shown nor judged.
  std::size_t row_limit = 0;
  std::size_t max_name_width = 0;
};

struct Diff {
  std::string text;
  // Whether a total, or a row that both have, grew by more than the threshold.
  bool is_over_threshold = false;
};

// Compares rows by self time: on the device for device work, and on the CPU for the rest.
Diff Compare(const Summary& before, const Summary& after, const DiffOptions& options);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_DIFF_H_
