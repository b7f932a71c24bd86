#include "keyway/profiler_plugin/output/tables/device_table.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

using support::FormatDouble;

struct TimeColumn {
  const char* name;
  const char* header;
  double DeviceTime::* field;
};

constexpr TimeColumn kTimes[] = {
    {"span_us", "Span", &DeviceTime::span_us},
    {"busy_us", "Busy", &DeviceTime::busy_us},
    {"idle_us", "Idle", &DeviceTime::idle_us},
    {"compute_us", "Compute", &DeviceTime::compute_us},
    {"communication_us", "Communication", &DeviceTime::communication_us},
    {"memory_us", "Memory", &DeviceTime::memory_us},
    {"overlapped_us", "Overlapped", &DeviceTime::overlapped_us},
};

}  // namespace

std::string FormatDeviceTable(const std::vector<DeviceTime>& rows) {
  if (rows.empty()) return "There is no device work.\n";
  std::vector<GridColumn> columns;
  const auto add = [&](const char* header, auto cell) {
    columns.push_back({header, {}});
    for (const DeviceTime& row : rows) columns.back().cells.push_back(cell(row));
  };
  add("Rank", [](const DeviceTime& row) { return absl::StrCat(row.rank); });
  add("Device", [](const DeviceTime& row) { return absl::StrCat(row.device); });
  for (const TimeColumn& time : kTimes)
    add(time.header, [&](const DeviceTime& row) { return FormatTime(row.*time.field); });
  add("Overlap %",
      [](const DeviceTime& row) { return absl::StrFormat("%.2f%%", row.overlap_percent()); });
  const bool has_ranks = rows.front().rank != rows.back().rank;
  return FormatGrid(columns) +
         (has_ranks ? absl::StrCat("Slowest rank: ", *SlowestRank(rows), "\n") : "");
}

std::string FormatDeviceCsv(const std::vector<DeviceTime>& rows) {
  std::string text = "rank,device,";
  for (const TimeColumn& time : kTimes) absl::StrAppend(&text, time.name, ",");
  text += "overlap_percent\r\n";
  for (const DeviceTime& row : rows) {
    absl::StrAppend(&text, row.rank, ",", row.device, ",");
    for (const TimeColumn& time : kTimes)
      absl::StrAppend(&text, FormatDouble(row.*time.field), ",");
    absl::StrAppend(&text, FormatDouble(row.overlap_percent()), "\r\n");
  }
  return text;
}

std::string FormatDeviceJson(const std::vector<DeviceTime>& rows,
                             const std::vector<std::string>& warnings) {
  std::string text = "{\"rows\": [";
  for (const DeviceTime& row : rows) {
    text += text.back() == '[' ? "\n  {" : ",\n  {";
    JsonMembers members(text);
    members.Add("rank", row.rank).Add("device", row.device);
    for (const TimeColumn& time : kTimes) members.Add(time.name, FormatDouble(row.*time.field));
    members.Add("overlap_percent", FormatDouble(row.overlap_percent()));
    text += '}';
  }
  const std::optional<int> slowest = SlowestRank(rows);
  JsonMembers(text += "\n]")
      .Add("slowest_rank", slowest ? absl::StrCat(*slowest) : "null")
      .Add("warnings", JsonStrings(warnings));
  return text + "}\n";
}

}  // namespace keyway::profiler::internal
