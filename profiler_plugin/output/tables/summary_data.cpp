// Writes a summary in machine-readable forms: FormatCsv and FormatJson.

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/analysis/columns.h"
#include "keyway/profiler_plugin/columns.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace {

using internal::JsonMembers;

constexpr std::size_t kAllRows = std::numeric_limits<std::size_t>::max();

std::string CsvString(std::string_view text) {
  std::string cell = support::Printable(text);
  const std::string_view start = absl::StripLeadingAsciiWhitespace(cell);
  // A spreadsheet would run text that starts with one of these characters as a formula.
  if (!start.empty() && absl::StrContains("=+-@", start[0])) cell.insert(0, "'");
  // Some spreadsheets split at semicolons too.
  if (cell.find_first_of(",;\"") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

std::string FormatCell(const Cell& cell, const char* nothing,
                       std::string (*quote)(std::string_view)) {
  return std::visit(
      [&](const auto& value) -> std::string {
        using T = std::decay_t<decltype(value)>;
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nothing;
        } else if constexpr (std::is_same_v<T, std::string>) {
          return quote(value);
        } else if constexpr (std::is_same_v<T, bool>) {
          return value ? "true" : "false";
        } else if constexpr (std::is_same_v<T, double>) {
          return support::FormatDouble(value);
        } else {
          return absl::StrCat(value);
        }
      },
      cell);
}

}  // namespace

std::string FormatCsv(const Summary& summary, const FormatOptions& options) {
  const std::vector<Column> columns = Columns();
  std::string text =
      absl::StrJoin(columns, ",", [](std::string* out, const Column& c) { *out += c.name; });
  for (const FunctionEvent* row : internal::SelectRows(summary, options, kAllRows)) {
    const auto cell = [row](std::string* out, const Column& column) {
      *out += FormatCell(column.get(*row), "", CsvString);
    };
    absl::StrAppend(&text, "\r\n", absl::StrJoin(columns, ",", cell));
  }
  return text + "\r\n";
}

std::string FormatJson(const Summary& summary, const FormatOptions& options) {
  const std::vector<Column> columns = Columns();
  std::string text = "{\"rows\": [";
  for (const FunctionEvent* row : internal::SelectRows(summary, options, kAllRows)) {
    text += text.back() == '[' ? "\n  {" : ",\n  {";
    for (const Column& column : columns) {
      JsonMembers(text).Add(column.name,
                            FormatCell(column.get(*row), "null", internal::JsonString));
    }
    text += '}';
  }
  text += "\n], \"totals\": {";
  JsonMembers(text)
      .Add("self_cpu_us", support::FormatDouble(summary.self_cpu_us()))
      .Add("self_device_us", support::FormatDouble(summary.self_device_us()))
      .Add("wall_us", support::FormatDouble(summary.wall_us()))
      .Add("outside_operators_us", support::FormatDouble(summary.outside_operators_us()))
      .Add("dropped_events", summary.dropped_events())
      .Add("unfinished_events", summary.unfinished_events())
      .Add("warnings", internal::JsonStrings(summary.warnings()));
  return text + "}}\n";
}

}  // namespace keyway::profiler
