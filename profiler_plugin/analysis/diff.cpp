#include "keyway/profiler_plugin/analysis/diff.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {
namespace {

// Matches rows by name, and returns those that changed, with the largest change in time first.
std::vector<Change> ChangedRows(const Summary& before, const Summary& after, double min_us) {
  std::map<std::pair<std::string_view, bool>, Change> by_name;
  for (const auto& [summary, side] :
       {std::pair(&before, &Change::before), {&after, &Change::after}}) {
    for (const FunctionEvent& row : summary->rows()) {
      if (row.kind == EventKind::kAllocation) continue;
      const bool on_device = row.kind == EventKind::kDeviceActivity;
      Change& change = by_name[{row.name, on_device}];
      change.name = row.name;
      change.on_device = on_device;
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

// Short rows differ by large factors from one run to the next, so by default a row counts only if
// it has added this share of the earlier total.
constexpr double kNoiseShare = 0.01;

}  // namespace

Diff Compare(const Summary& before, const Summary& after, const DiffOptions& options) {
  Diff diff;
  diff.rows = ChangedRows(before, after, options.min_us.value_or(0));
  for (const Change& total :
       {Change{"Self CPU time total", {before.self_cpu_us(), 1}, {after.self_cpu_us(), 1}},
        Change{"Self device time total", {before.self_device_us(), 1}, {after.self_device_us(), 1}},
        Change{"Wall time", {before.wall_us(), 1}, {after.wall_us(), 1}}}) {
    if (total.before.us != 0 || total.after.us != 0) diff.totals.push_back(total);
  }
  const auto judge = [&](Change& change, double default_min_us) {
    change.is_over_threshold = options.threshold_percent &&
                               change.us() >= options.min_us.value_or(default_min_us) &&
                               100 * change.us() > *options.threshold_percent * change.before.us;
    if (change.is_over_threshold) ++diff.count_over_threshold;
  };
  for (Change& total : diff.totals) judge(total, 0);
  // This is not judged. It is only a lower bound, which rises when another thread gets faster.
  if (before.outside_operators_us() != 0 || after.outside_operators_us() != 0) {
    diff.totals.push_back(
        {"In no operator", {before.outside_operators_us(), 1}, {after.outside_operators_us(), 1}});
  }
  for (Change& row : diff.rows)
    judge(row, kNoiseShare * (row.on_device ? before.self_device_us() : before.self_cpu_us()));
  for (const auto& [label, summary] : {std::pair("Before: ", &before), {"After: ", &after}}) {
    if (summary->dropped_events() > 0) {
      diff.warnings.push_back(
          absl::StrCat(label, summary->dropped_events(), " events were dropped."));
    }
    for (const std::string& warning : summary->warnings()) diff.warnings.push_back(label + warning);
  }
  return diff;
}

}  // namespace keyway::profiler::internal
