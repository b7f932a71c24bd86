// A summary as text. These print the rows' own numbers, whatever the locale, on any thread.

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
  // A column as for Summary::SortBy. If empty, the rows stay in the summary's order.
  std::string sort_by;
  // At most this many rows; -1 for all. If not set, 100 in a table and all otherwise.
  std::optional<int> row_limit;
  // In a table, a longer name loses its middle, and is numbered if it then looks like another.
  std::size_t max_name_width = 55;
  // In a table, adds the minimum, median, 90th and 99th percentile and maximum. So does sorting by
  // one.
  bool with_percentiles = false;
};

// PyTorch's table. The columns for devices, memory, FLOPs and groupings appear when some row has
// them, and the footer tells of anything dropped or missing. Control characters are escaped.
std::string FormatTable(const Summary& summary, const FormatOptions& options = {});

// RFC 4180, with a column for each field. Text that a spreadsheet would run gets a leading quote.
std::string FormatCsv(const Summary& summary, const FormatOptions& options = {});

// {"rows": [{...}, ...], "totals": {...}}, with a key for each field.
std::string FormatJson(const Summary& summary, const FormatOptions& options = {});

// Prometheus's text format, for a summary that only grows, as Statistics::Read() does. Rows that
// share a name, a kind and is_async are added up. `labels` go on every series, and so tell one
// process's from another's. Throws for a label's name that Prometheus would refuse, or that is
// taken.
using MetricLabels = std::vector<std::pair<std::string, std::string>>;
std::string FormatPrometheus(const Summary& summary, const MetricLabels& labels = {});

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_FORMAT_H_
