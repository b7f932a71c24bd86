// Sorts and selects rows by a column.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/columns.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// Whether `a` sorts before `b`. Text is in ascending order, and numbers are in descending order.
bool Precedes(const Column& column, const FunctionEvent& a, const FunctionEvent& b);

// Finds a column by keyway's name or PyTorch's. Throws an Error that lists the valid names if there
// is no such column.
const Column& FindColumn(std::string_view name);

// Returns the rows to print, sorted and limited as `options` asks. `default_limit` applies if
// `options.row_limit` is not set.
std::vector<const FunctionEvent*> SelectRows(const Summary& summary, const FormatOptions& options,
                                             std::size_t default_limit);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_
