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

using Cell = std::variant<std::monostate, std::string, bool, std::int64_t, std::uint64_t, double>;

struct Column {
  // Text ascending, and numbers descending.
  bool Precedes(const FunctionEvent& a, const FunctionEvent& b) const;

  std::string_view name;
  std::string_view torch_name;  // With "device" for "cuda".
  Cell (*get)(const FunctionEvent& row);
};

absl::Span<const Column> Columns();

// By either name. Throws, with the names, if there is none.
const Column& FindColumn(std::string_view name);

// The rows that `options` select, in their order.
std::vector<const FunctionEvent*> SelectRows(const Summary& summary, const FormatOptions& options,
                                             std::size_t default_limit);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_COLUMNS_H_
