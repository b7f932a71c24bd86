// Formats the comparison of two summaries, for `keyway-trace diff`.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DIFF_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DIFF_TABLE_H_

#include <cstddef>
#include <string>

#include "keyway/profiler_plugin/analysis/diff.h"

namespace keyway::profiler::internal {

// A table of the changed rows, followed by the totals and the warnings.
std::string FormatDiff(const Diff& diff, std::size_t row_limit, std::size_t max_name_width);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DIFF_TABLE_H_
