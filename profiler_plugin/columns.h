// The fields of a FunctionEvent by name, for a binding to another language. They are the columns of
// FormatCsv and FormatJson, in that order.

#ifndef KEYWAY_PROFILER_PLUGIN_COLUMNS_H_
#define KEYWAY_PROFILER_PLUGIN_COLUMNS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

// The value of one field in one row. std::monostate stands for an optional field that is not set.
using Cell = std::variant<std::monostate, std::string, bool, std::int64_t, std::uint64_t, double>;

// A plain value. Its names are NUL-terminated and never freed.
struct Column {
  std::string_view name;
  std::string_view torch_name;  // PyTorch's name if it differs, with "device" in place of "cuda".
  Cell (*get)(const FunctionEvent& row);
};

// Safe on any thread.
std::vector<Column> Columns();

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_COLUMNS_H_
