#include "keyway/profiler_plugin/analysis/columns.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace internal {
namespace {

template <class T>
Cell ToCell(const T& value) {
  return value;
}
Cell ToCell(const std::optional<std::int64_t>& value) { return value ? Cell(*value) : Cell(); }
Cell ToCell(const std::vector<std::string>& frames) { return absl::StrJoin(frames, ";"); }
Cell ToCell(EventKind kind) {
  static constexpr const char* kNames[] = {"operator",   "scope",  "graph",
                                           "allocation", "device", "runtime"};
  return std::string(kNames[static_cast<int>(kind)]);
}

template <auto kField>
Cell Get(const FunctionEvent& row) {
  return ToCell(row.*kField);
}

using Row = FunctionEvent;
constexpr Column kColumns[] = {
    {"name", "key", Get<&Row::name>},
    {"kind", "", Get<&Row::kind>},
    {"count", "", Get<&Row::count>},
    {"self_cpu_us", "self_cpu_time_total", Get<&Row::self_cpu_us>},
    {"cpu_total_us", "cpu_time_total", Get<&Row::cpu_total_us>},
    {"cpu_avg_us", "cpu_time", Get<&Row::cpu_avg_us>},
    {"self_cpu_percent", "", Get<&Row::self_cpu_percent>},
    {"total_cpu_percent", "", Get<&Row::total_cpu_percent>},
    {"self_device_us", "self_device_time_total", Get<&Row::self_device_us>},
    {"device_total_us", "device_time_total", Get<&Row::device_total_us>},
    {"device_avg_us", "device_time", Get<&Row::device_avg_us>},
    {"self_device_percent", "", Get<&Row::self_device_percent>},
    {"total_device_percent", "", Get<&Row::total_device_percent>},
    {"self_cpu_memory_bytes", "self_cpu_memory_usage", Get<&Row::self_cpu_memory_bytes>},
    {"cpu_memory_bytes", "cpu_memory_usage", Get<&Row::cpu_memory_bytes>},
    {"self_device_memory_bytes", "self_device_memory_usage", Get<&Row::self_device_memory_bytes>},
    {"device_memory_bytes", "device_memory_usage", Get<&Row::device_memory_bytes>},
    {"flops", "", Get<&Row::flops>},
    {"is_async", "", Get<&Row::is_async>},
    {"overload", "overload_name", Get<&Row::overload>},
    {"shapes", "input_shapes", Get<&Row::shapes>},
    {"graph_id", "", Get<&Row::graph_id>},
    {"thread_id", "thread", Get<&Row::thread_id>},
    {"stack", "", Get<&Row::stack>},
    {"cpu_min_us", "", Get<&Row::cpu_min_us>},
    {"cpu_max_us", "", Get<&Row::cpu_max_us>},
    {"cpu_p50_us", "", Get<&Row::cpu_p50_us>},
    {"cpu_p90_us", "", Get<&Row::cpu_p90_us>},
    {"cpu_p99_us", "", Get<&Row::cpu_p99_us>},
    {"device_min_us", "", Get<&Row::device_min_us>},
    {"device_max_us", "", Get<&Row::device_max_us>},
    {"device_p50_us", "", Get<&Row::device_p50_us>},
    {"device_p90_us", "", Get<&Row::device_p90_us>},
    {"device_p99_us", "", Get<&Row::device_p99_us>},
    {"backend", "", Get<&Row::backend>},
    {"fell_back_from", "", Get<&Row::fell_back_from>},
    {"flops_per_second", "", Get<&Row::flops_per_second>},
    {"line", "", Get<&Row::line>},
    {"module", "", Get<&Row::module>},
    {"label", "", Get<&Row::label>},
    {"dtype", "", Get<&Row::dtype>},
    {"rank", "", Get<&Row::rank>},
};

}  // namespace

bool Precedes(const Column& column, const FunctionEvent& a, const FunctionEvent& b) {
  const Cell first = column.get(a);
  return std::holds_alternative<std::string>(first) ? first < column.get(b) : first > column.get(b);
}

const Column& FindColumn(std::string_view name) {
  const std::string wanted = absl::StrReplaceAll(name, {{"cuda", "device"}, {"xpu", "device"}});
  for (const Column& column : kColumns) {
    if (!wanted.empty() && (wanted == column.name || wanted == column.torch_name)) return column;
  }
  const auto by_name = [](std::string* out, const Column& column) { *out += column.name; };
  throw Error(absl::StrCat("keyway: cannot sort by '", support::Printable(name),
                           "'. Use one of: ", absl::StrJoin(kColumns, ", ", by_name), "."));
}

std::vector<const FunctionEvent*> SelectRows(const Summary& summary, const FormatOptions& options,
                                             std::size_t default_limit) {
  std::vector<const FunctionEvent*> rows;
  rows.reserve(summary.rows().size());
  for (const FunctionEvent& row : summary.rows()) rows.push_back(&row);
  if (!options.sort_by.empty()) {
    const Column& column = FindColumn(options.sort_by);
    std::stable_sort(rows.begin(), rows.end(),
                     [&column](const auto* a, const auto* b) { return Precedes(column, *a, *b); });
  }
  if (options.row_limit.value_or(0) >= 0) {
    const std::size_t limit = options.row_limit ? *options.row_limit : default_limit;
    rows.resize(std::min(rows.size(), limit));
  }
  return rows;
}

}  // namespace internal

std::vector<Column> Columns() {
  return {std::begin(internal::kColumns), std::end(internal::kColumns)};
}

}  // namespace keyway::profiler
