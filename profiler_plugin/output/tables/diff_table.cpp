#include "keyway/profiler_plugin/output/tables/diff_table.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "keyway/profiler_plugin/analysis/diff.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"

namespace keyway::profiler::internal {
namespace {

std::string Verdict(const Change& change) {
  if (!change.in_both()) return change.before.count == 0 ? "appeared" : "vanished";
  if (change.us() == 0) return "same time";
  return change.us() > 0 ? "slower" : "faster";
}

std::string Percent(const Change& change) {
  if (!change.in_both() || change.before.us <= 0) return "--";
  return absl::StrFormat("%+.2f%%", 100 * change.us() / change.before.us);
}

const char* Mark(const Change& change) { return change.is_over_threshold ? " !" : ""; }

std::string FormatRows(const std::vector<Change>& rows, std::size_t row_limit,
                       std::size_t max_name_width) {
  if (rows.empty()) return "No row changed.\n";
  std::vector<GridColumn> columns;
  for (const char* header : {"Name", "Change", "Self before", "Self after", "Difference", "%",
                             "Calls before", "Calls after"}) {
    columns.push_back({header, {}});
  }
  for (std::size_t i = 0; i < std::min(rows.size(), row_limit); ++i) {
    const Change& c = rows[i];
    auto column = columns.begin();
    for (const std::string& cell :
         {c.name, Verdict(c) + Mark(c), FormatTime(c.before.us), FormatTime(c.after.us),
          (c.us() > 0 ? "+" : "") + FormatTime(c.us()), Percent(c), absl::StrCat(c.before.count),
          absl::StrCat(c.after.count)}) {
      (column++)->cells.push_back(cell);
    }
  }
  columns[0].cells = FitNames(columns[0].cells, max_name_width);
  const std::size_t hidden = rows.size() - columns[0].cells.size();
  return absl::StrCat(FormatGrid(columns),
                      hidden > 0 ? absl::StrCat("Rows not shown: ", hidden, "\n") : "");
}

}  // namespace

std::string FormatDiff(const Diff& diff, std::size_t row_limit, std::size_t max_name_width) {
  std::string text = FormatRows(diff.rows, row_limit, max_name_width);
  for (const Change& total : diff.totals) {
    absl::StrAppend(&text, total.name, ": ", FormatTime(total.before.us), " -> ",
                    FormatTime(total.after.us), " (", Percent(total), ")", Mark(total), "\n");
  }
  text += FormatWarnings(diff.warnings);
  if (diff.count_over_threshold > 0) {
    absl::StrAppend(&text, "Over the threshold, marked '!': ", diff.count_over_threshold, "\n");
  }
  return text;
}

}  // namespace keyway::profiler::internal
