// The fields of a FunctionEvent by name, for sorting and for CSV and JSON.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// The value of one field in one row. std::monostate stands for an optional field that is not set.
using Cell = std::variant<std::monostate, std::string, bool, std::int64_t, std::uint64_t, double>;

struct Column {
  // Whether `a` sorts before `b`. Text is in ascending order, and numbers are in descending order.
  bool Precedes(const FunctionEvent& a, const FunctionEvent& b) const;

  std::string_view name;
  std::string_view torch_name;  // PyTorch's name if it differs, with "device" in place of "cuda".
  Cell (*get)(const FunctionEvent& row);
};

absl::Span<const Column> Columns();

// Finds a column by keyway's name or PyTorch's. Throws an Error that lists the valid names if there
// is no such column.
const Column& FindColumn(std::string_view name);

// Returns the rows to print, sorted and limited as `options` asks. `default_limit` applies if
// `options.row_limit` is not set.
std::vector<const FunctionEvent*> SelectRows(const Summary& summary, const FormatOptions& options,
                                             std::size_t default_limit);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_
