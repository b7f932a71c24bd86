// FormatTable, which chooses the columns of a summary's table and writes its footer.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "keyway/profiler_plugin/analysis/columns.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace {

using support::Printable;
using Row = FunctionEvent;

constexpr std::size_t kDefaultRows = 100;

std::string FormatPercent(double percent) { return absl::StrFormat("%.2f%%", percent); }
std::string FormatCount(std::int64_t count) { return absl::StrCat(count); }
std::string FormatId(std::optional<std::int64_t> id) { return id ? absl::StrCat(*id) : ""; }

std::string FormatMemory(std::int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  for (const auto& [size, unit] : {std::pair(0x1p30, "GB"), {0x1p20, "MB"}, {0x1p10, "KB"}}) {
    if (std::abs(amount) >= size) return absl::StrFormat("%.2f %s", amount / size, unit);
  }
  return absl::StrCat(bytes, " B");
}

struct TimeFormat {
  std::string operator()(double us) const {
    using Unit = FormatOptions::TimeUnit;
    if (unit == Unit::kSeconds) return absl::StrFormat("%.3fs", us / 1e6);
    if (unit == Unit::kMilliseconds) return absl::StrFormat("%.3fms", us / 1e3);
    return unit == Unit::kMicroseconds ? absl::StrFormat("%.3fus", us) : internal::FormatTime(us);
  }
  FormatOptions::TimeUnit unit;
};

constexpr std::array<const char*, 5> kPercentiles = {"min", "p50", "p90", "p99", "max"};

bool IsPercentile(std::string_view column) {
  return std::any_of(kPercentiles.begin(), kPercentiles.end(), [column](const char* word) {
    return absl::EndsWith(column, absl::StrCat(word, "_us"));
  });
}

class Table {
 public:
  Table(const Summary& summary, const FormatOptions& options)
      : summary_(summary),
        format_time_{options.time_unit},
        rows_(internal::SelectRows(summary, options, kDefaultRows)) {
    const std::string device =
        summary.device_name().empty() ? "CUDA" : Printable(summary.device_name());
    AddText("Name", &Row::name, options.max_name_width);
    if (Any(&Row::overload)) AddText("Overload Name", &Row::overload, options.max_name_width);
    if (Any(&Row::backend)) AddText("Backend", &Row::backend, options.max_name_width);
    if (Any(&Row::fell_back_from))
      AddText("Fell Back From", &Row::fell_back_from, options.max_name_width);
    if (Any(&Row::rank)) Add("Rank", &Row::rank, FormatId);
    for (const auto& [header, field] : {std::pair("Module", &Row::module),
                                        {"Line", &Row::line},
                                        {"Label", &Row::label},
                                        {"Dtype", &Row::dtype}}) {
      if (Any(field)) AddText(header, field, options.max_name_width);
    }
    Add("Self CPU %", &Row::self_cpu_percent, FormatPercent);
    Add("Self CPU", &Row::self_cpu_us, format_time_);
    Add("CPU total %", &Row::total_cpu_percent, FormatPercent);
    Add("CPU total", &Row::cpu_total_us, format_time_);
    Add("CPU time avg", &Row::cpu_avg_us, format_time_);
    const bool with_percentiles = options.with_percentiles || IsPercentile(options.sort_by);
    if (with_percentiles) {
      AddPercentiles("CPU", {&Row::cpu_min_us, &Row::cpu_p50_us, &Row::cpu_p90_us, &Row::cpu_p99_us,
                             &Row::cpu_max_us});
    }
    if (Any(&Row::self_device_us)) {
      Add("Self " + device, &Row::self_device_us, format_time_);
      Add("Self " + device + " %", &Row::self_device_percent, FormatPercent);
      Add(device + " total", &Row::device_total_us, format_time_);
      Add(device + " time avg", &Row::device_avg_us, format_time_);
      if (with_percentiles) {
        AddPercentiles(device, {&Row::device_min_us, &Row::device_p50_us, &Row::device_p90_us,
                                &Row::device_p99_us, &Row::device_max_us});
      }
    }
    if (Any(&Row::self_cpu_memory_bytes) || Any(&Row::self_device_memory_bytes)) {
      Add("CPU Mem", &Row::cpu_memory_bytes, FormatMemory);
      Add("Self CPU Mem", &Row::self_cpu_memory_bytes, FormatMemory);
    }
    if (Any(&Row::self_device_memory_bytes)) {
      Add(device + " Mem", &Row::device_memory_bytes, FormatMemory);
      Add("Self " + device + " Mem", &Row::self_device_memory_bytes, FormatMemory);
    }
    Add("# of Calls", &Row::count, FormatCount);
    if (Any(&Row::graph_id)) Add("Graph ID", &Row::graph_id, FormatId);
    if (Any(&Row::thread_id)) Add("Thread ID", &Row::thread_id, FormatId);
    if (Any(&Row::shapes)) AddText("Input Shapes", &Row::shapes, options.max_shapes_width);
    const auto format_stack = [&options](const std::vector<std::string>& frames) {
      return absl::StrJoin(internal::FitNames(frames, options.max_frame_width), "\n");
    };
    if (Any(&Row::stack)) Add("Source Location", &Row::stack, format_stack).align_left = true;
    if (Any(&Row::flops)) {
      AddFlops();
      Add((Any(&Row::self_device_us) ? "" : "CPU ") + std::string("GFLOP/s"),
          &Row::flops_per_second,
          [](double rate) { return rate == 0 ? "--" : absl::StrFormat("%.3f", rate / 1e9); });
    }

    text_ = summary.rows().empty() ? "No events were recorded.\n" : internal::FormatGrid(columns_);
    AddFooter(device);
  }

  std::string Finish() && { return std::move(text_); }

 private:
  template <class T>
  bool Any(T Row::* field) const {
    return std::any_of(summary_.rows().begin(), summary_.rows().end(),
                       [field](const Row& row) { return row.*field != T(); });
  }

  template <class T, class Format>
  internal::GridColumn& Add(std::string header, T Row::* field, Format format) {
    internal::GridColumn& column = columns_.emplace_back();
    column.header = std::move(header);
    for (const Row* row : rows_) column.cells.push_back(format(row->*field));
    return column;
  }

  void AddText(std::string header, std::string Row::* field, std::size_t width) {
    auto& cells = Add(std::move(header), field, [](const auto& text) { return text; }).cells;
    cells = internal::FitNames(cells, width);
  }

  void AddPercentiles(std::string_view place, const std::array<double Row::*, 5>& fields) {
    for (std::size_t i = 0; i < fields.size(); ++i)
      Add(absl::StrCat(place, " ", kPercentiles[i]), fields[i], format_time_);
  }

  // Adds the FLOPs column. As in PyTorch, the unit is chosen to suit the smallest non-zero count.
  void AddFlops() {
    std::uint64_t least = UINT64_MAX;
    // Subtracting 1 wraps a zero count round to the maximum, so rows without FLOPs are ignored.
    for (const Row& row : summary_.rows()) least = std::min(least, row.flops - 1);
    std::string_view prefixes = " KMGTP";
    double unit = 1;
    while (prefixes.size() > 1 && static_cast<double>(least) + 1 >= 1000 * unit) {
      unit *= 1000;
      prefixes.remove_prefix(1);
    }
    Add(absl::StrCat("Total ", unit == 1 ? "" : prefixes.substr(0, 1), "FLOPs"), &Row::flops,
        [unit](std::uint64_t flops) {
          return flops == 0 ? "--" : absl::StrFormat("%.3f", static_cast<double>(flops) / unit);
        });
  }

  void AddFooter(std::string_view device) {
    const auto line = [this](bool applies, const auto&... parts) {
      if (applies) absl::StrAppend(&text_, parts..., "\n");
    };
    const std::size_t hidden = summary_.rows().size() - rows_.size();
    line(!summary_.rows().empty(), "Self CPU time total: ", format_time_(summary_.self_cpu_us()));
    line(Any(&Row::self_device_us), "Self ", device,
         " time total: ", format_time_(summary_.self_device_us()));
    line(!summary_.rows().empty() && summary_.wall_us() > 0,
         "Wall time: ", format_time_(summary_.wall_us()), ", of which at least ",
         format_time_(summary_.outside_operators_us()), " is in no operator");
    line(hidden > 0, "Rows not shown: ", hidden);
    line(summary_.unfinished_events() > 0, "Unfinished events: ", summary_.unfinished_events());
    line(summary_.dropped_events() > 0, "Dropped events: ", summary_.dropped_events());
    text_ += internal::FormatWarnings(summary_.warnings());
  }

  const Summary& summary_;
  const TimeFormat format_time_;
  std::vector<const Row*> rows_;
  std::vector<internal::GridColumn> columns_;
  std::string text_;
};

}  // namespace

std::string FormatTable(const Summary& summary, const FormatOptions& options) {
  return Table(summary, options).Finish();
}

}  // namespace keyway::profiler
