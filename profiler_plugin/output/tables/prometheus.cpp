// Writes a summary as Prometheus metrics: FormatPrometheus and ExportPrometheus.

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/columns.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace {

// The upper bounds of the histogram's buckets, in nanoseconds. By default there are few, because
// each bucket adds a time series for every name.
std::vector<double> BoundsOf(const MetricOptions& options) {
  if (options.bucket_seconds.empty())
    return {1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, 1e7, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10};
  std::vector<double> bounds;
  for (const double seconds : options.bucket_seconds) {
    const double ns = std::round(seconds * 1e9);
    if (!(ns > (bounds.empty() ? 0 : bounds.back()) && ns <= 1e18) || bounds.size() == 100)
      throw Error(
          "keyway: the buckets of metrics must be up to 100 times in seconds, each above the "
          "last.");
    bounds.push_back(ns);
  }
  return bounds;
}

bool IsWanted(const std::string& name, const MetricOptions& options) {
  return options.names.empty() ||
         std::any_of(options.names.begin(), options.names.end(), [&](const std::string& pattern) {
           return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

struct Series {
  std::int64_t count = 0;
  double self_us = 0;
  double total_us = 0;  // Counts recursion once.
  double sum_us = 0;    // Counts every event, to match the histogram.
  // For each bound, the number of events that took no longer.
  std::vector<std::uint64_t> bucket_counts;
};

std::string Label(std::string_view name, std::string_view value) {
  return absl::StrCat(
      name, "=\"", absl::StrReplaceAll(support::Printable(value), {{"\\", "\\\\"}, {"\"", "\\\""}}),
      "\"");
}

// Validates the user's labels and formats them, each followed by a comma.
std::string CommonLabels(const MetricLabels& labels) {
  std::set<std::string_view> taken = {"name", "kind", "async", "le"};
  std::string text;
  for (const auto& [name, value] : labels) {
    const bool is_word = std::all_of(name.begin(), name.end(),
                                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    if (name.empty() || !is_word || absl::ascii_isdigit(name[0]) || absl::StartsWith(name, "__") ||
        !taken.insert(name).second) {
      throw Error(absl::StrCat("keyway: '", support::Printable(name),
                               "' cannot be a label. Use letters, digits and '_', once each, and "
                               "none of name, kind, async and le."));
    }
    absl::StrAppend(&text, Label(name, value), ",");
  }
  return text;
}

std::string Seconds(double us) { return absl::StrFormat("%.9f", us / 1e6); }

}  // namespace

std::string FormatPrometheus(const Summary& summary, const MetricLabels& labels,
                             const MetricOptions& options) {
  const std::vector<double> bounds = BoundsOf(options);
  const Summary& counted = internal::SummaryAccess::SinceStart(summary);
  std::string common = CommonLabels(labels);
  std::map<std::string, Series> by_labels;
  for (const FunctionEvent& row : counted.rows()) {
    if (!IsWanted(row.name, options)) continue;
    const std::string kind = std::get<std::string>(internal::FindColumn("kind").get(row));
    Series& series =
        by_labels[absl::StrCat(common, Label("name", row.name), ",", Label("kind", kind),
                               row.is_async ? ",async=\"true\"" : "")];
    series.bucket_counts.resize(bounds.size());
    series.count += row.count;
    series.self_us += row.self_cpu_us;
    series.total_us += row.cpu_total_us;
    series.sum_us += row.cpu_avg_us * static_cast<double>(row.count);
    for (const internal::Histogram::Bin bin : internal::DurationsOf(row).cpu.Bins()) {
      for (std::size_t i = 0; i < bounds.size(); ++i)
        series.bucket_counts[i] += static_cast<double>(bin.ns) <= bounds[i] ? bin.count : 0;
    }
  }

  std::string text;
  std::string_view metric;
  const auto begin = [&](std::string_view name, std::string_view type, std::string_view help) {
    absl::StrAppend(&text, "# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
    metric = name;
  };
  const auto sample = [&](std::string_view ending, std::string_view series_labels,
                          const absl::AlphaNum& value) {
    absl::StrAppend(&text, metric, ending,
                    series_labels.empty() ? "" : absl::StrCat("{", series_labels, "}"), " ", value,
                    "\n");
  };
  begin("keyway_duration_seconds", "histogram", "How long each event took, with its children.");
  for (const auto& [series_labels, series] : by_labels) {
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      sample("_bucket",
             absl::StrCat(series_labels, ",le=\"", absl::StrFormat("%.15g", bounds[i] / 1e9), "\""),
             series.bucket_counts[i]);
    }
    sample("_bucket", series_labels + ",le=\"+Inf\"", series.count);
    sample("_sum", series_labels, Seconds(series.sum_us));
    sample("_count", series_labels, series.count);
  }
  begin("keyway_self_seconds_total", "counter", "Time in events, without their children.");
  for (const auto& [series_labels, series] : by_labels)
    sample("", series_labels, Seconds(series.self_us));
  begin("keyway_inclusive_seconds_total", "counter",
        "Time in events with their children, counting recursion once.");
  for (const auto& [series_labels, series] : by_labels)
    sample("", series_labels, Seconds(series.total_us));
  begin("keyway_dropped_events_total", "counter", "Events that could not be counted.");
  if (!common.empty()) common.pop_back();
  sample("", common, counted.dropped_events());
  return text;
}

std::string internal::FormatMemoryMetrics(const std::vector<MemoryGauge>& gauges,
                                          const MetricLabels& labels) {
  std::string allocated =
      "# HELP keyway_allocated_bytes Memory that is allocated now.\n# TYPE keyway_allocated_bytes "
      "gauge\n";
  std::string peak =
      "# HELP keyway_peak_bytes The most that has been allocated at once.\n# TYPE "
      "keyway_peak_bytes gauge\n";
  for (const MemoryGauge& each : gauges) {
    const std::string series =
        absl::StrCat("{", CommonLabels(labels), Label("device", each.device), "} ");
    absl::StrAppend(&allocated, "keyway_allocated_bytes", series, each.allocated, "\n");
    absl::StrAppend(&peak, "keyway_peak_bytes", series, each.peak, "\n");
  }
  return gauges.empty() ? "" : allocated + peak;
}

void ExportPrometheus(const Summary& summary, const std::string& path, const MetricLabels& labels,
                      const MetricOptions& options) {
  const std::string text = FormatPrometheus(summary, labels, options);
  internal::OutputFile file(path);
  file.Write(text);
  file.Commit();
}

bool TryExportPrometheus(const Summary& summary, const std::string& path, std::string* error,
                         const MetricLabels& labels, const MetricOptions& options) noexcept {
  return support::Try(error, [&] { ExportPrometheus(summary, path, labels, options); });
}

}  // namespace keyway::profiler
