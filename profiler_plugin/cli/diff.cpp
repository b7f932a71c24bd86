#include "keyway/profiler_plugin/cli/diff.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "keyway/profiler_plugin/output/text_grid.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {
namespace {

using internal::FormatTime;

struct Side {
  double us = 0;
  std::int64_t count = 0;
};

struct Change {
  double us() const { return after.us - before.us; }
  bool in_both() const { return before.count > 0 && after.count > 0; }

  std::string Verdict() const {
    if (!in_both()) return before.count == 0 ? "appeared" : "vanished";
    if (us() == 0) return "same time";
    return us() > 0 ? "slower" : "faster";
  }
  std::string Amount() const { return (us() > 0 ? "+" : "") + FormatTime(us()); }
  std::string Percent() const {
    return in_both() && before.us > 0 ? absl::StrFormat("%+.2f%%", 100 * us() / before.us) : "--";
  }
  bool IsOver(const DiffOptions& options) const {
    return options.threshold_percent && in_both() && us() >= options.min_us &&
           100 * us() > *options.threshold_percent * before.us;
  }

  std::string name;
  Side before;
  Side after;
};

// Largest first.
std::vector<Change> ChangedRows(const Summary& before, const Summary& after, double min_us) {
  std::map<std::pair<std::string_view, bool>, Change> by_name;
  for (const auto& [summary, side] :
       {std::pair(&before, &Change::before), {&after, &Change::after}}) {
    for (const FunctionEvent& row : summary->rows()) {
      if (row.kind == EventKind::kAllocation) continue;
      const bool on_device = row.kind == EventKind::kDeviceActivity;
      Change& change = by_name[{row.name, on_device}];
      change.name = row.name;
      (change.*side).us += on_device ? row.self_device_us : row.self_cpu_us;
      (change.*side).count += row.count;
    }
  }
  std::vector<Change> changes;
  for (const auto& [key, change] : by_name) {
    const bool differs = change.us() != 0 || change.before.count != change.after.count;
    if (differs && std::abs(change.us()) >= min_us) changes.push_back(change);
  }
  std::stable_sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) {
    return std::abs(a.us()) > std::abs(b.us());
  });
  return changes;
}

std::string FormatChanges(const std::vector<Change>& changes, const DiffOptions& options) {
  std::vector<internal::GridColumn> columns;
  for (const char* header : {"Name", "Change", "Self before", "Self after", "Difference", "%",
                             "Calls before", "Calls after"}) {
    columns.push_back({header, {}});
  }
  for (std::size_t i = 0; i < std::min(changes.size(), options.row_limit); ++i) {
    const Change& c = changes[i];
    auto column = columns.begin();
    for (const std::string& cell :
         {c.name, c.Verdict() + (c.IsOver(options) ? " !" : ""), FormatTime(c.before.us),
          FormatTime(c.after.us), c.Amount(), c.Percent(), absl::StrCat(c.before.count),
          absl::StrCat(c.after.count)}) {
      (column++)->cells.push_back(cell);
    }
  }
  columns[0].cells = internal::FitNames(columns[0].cells, options.max_name_width);
  const std::size_t hidden = changes.size() - columns[0].cells.size();
  return absl::StrCat(FormatGrid(columns),
                      hidden > 0 ? absl::StrCat("Rows not shown: ", hidden, "\n") : "");
}

}  // namespace

Diff Compare(const Summary& before, const Summary& after, const DiffOptions& options) {
  const std::vector<Change> changes = ChangedRows(before, after, options.min_us);
  Diff diff{changes.empty() ? "No row changed.\n" : FormatChanges(changes, options)};
  auto over = std::count_if(changes.begin(), changes.end(),
                            [&](const Change& change) { return change.IsOver(options); });
  for (const Change& total :
       {Change{"CPU", {before.self_cpu_us(), 1}, {after.self_cpu_us(), 1}},
        Change{"device", {before.self_device_us(), 1}, {after.self_device_us(), 1}}}) {
    if (total.before.us == 0 && total.after.us == 0) continue;
    over += total.IsOver(options) ? 1 : 0;
    absl::StrAppend(&diff.text, "Self ", total.name, " time total: ", FormatTime(total.before.us),
                    " -> ", FormatTime(total.after.us), " (", total.Percent(), ")",
                    total.IsOver(options) ? " !" : "", "\n");
  }
  for (const auto& [label, summary] : {std::pair("Before: ", &before), {"After: ", &after}}) {
    if (summary->dropped_events() > 0) {
      absl::StrAppend(&diff.text, label, summary->dropped_events(), " events were dropped.\n");
    }
    for (const std::string& warning : summary->warnings()) {
      absl::StrAppend(&diff.text, label, support::Printable(warning), "\n");
    }
  }
  diff.is_over_threshold = over > 0;
  if (over > 0) absl::StrAppend(&diff.text, "Over the threshold, marked '!': ", over, "\n");
  return diff;
}

}  // namespace keyway::profiler::cli
