// Functions that format a summary as text. They print the numbers that the rows hold, ignore the
// locale, and are safe on any thread.

#ifndef KEYWAY_PROFILER_PLUGIN_FORMAT_H_
#define KEYWAY_PROFILER_PLUGIN_FORMAT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

struct FormatOptions {
  // The column to sort by, as for Summary::SortBy. If empty, the rows stay in the summary's order.
  std::string sort_by;
  // The most rows to print, or -1 for all. By default a table has 100, and CSV and JSON have all.
  std::optional<int> row_limit;
  // In a table, a longer name has its middle replaced by "...". If two names then look the same,
  // the later one gets a number.
  std::size_t max_name_width = 55;
  // In a table, adds columns for the minimum, median, 90th and 99th percentile and maximum. Sorting
  // by one of those columns also adds them.
  bool with_percentiles = false;
  // In a table, the widths for a stack's frames and for shapes.
  std::size_t max_frame_width = 100;
  std::size_t max_shapes_width = 100;
  // In a table, the unit of all times. By default each time has the one that suits it.
  enum class TimeUnit : unsigned char { kAny, kSeconds, kMilliseconds, kMicroseconds };
  TimeUnit time_unit = TimeUnit::kAny;
};

// A table laid out like PyTorch's. The columns for devices, memory, FLOPs and groupings appear only
// if some row has a value for them. The footer reports anything that was dropped or is missing.
// Control characters are escaped.
std::string FormatTable(const Summary& summary, const FormatOptions& options = {});

// CSV as in RFC 4180, with a column for each field of FunctionEvent. Text that a spreadsheet would
// run as a formula is prefixed with a single quote.
std::string FormatCsv(const Summary& summary, const FormatOptions& options = {});

// {"rows": [{...}, ...], "totals": {...}}, with a key for each field.
std::string FormatJson(const Summary& summary, const FormatOptions& options = {});

struct MetricOptions {
  // If there are any, only names that match one have series. A pattern is as in the shell:
  // "aten::*".
  std::vector<std::string> names = {};
  // The bounds of the histogram, of which there may be 100. They must rise. By default they are 1,
  // 3, 10, 30 and so on, from a microsecond to ten seconds.
  std::vector<double> bucket_seconds = {};
};

// Prometheus's text format. Its counters must never go down, so a summary from a Statistics gives
// the figures since that object was constructed, whether or not it has been reset. Rows that share
// a name, a kind and is_async are added up. `labels` are put on every series, to tell one process's
// metrics from another's. Throws Error if a label's name is invalid in Prometheus, is repeated, or
// is one that keyway uses: "name", "kind", "async" or "le", or if the bounds make no sense.
using MetricLabels = std::vector<std::pair<std::string, std::string>>;
std::string FormatPrometheus(const Summary& summary, const MetricLabels& labels = {},
                             const MetricOptions& options = {});

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_FORMAT_H_
