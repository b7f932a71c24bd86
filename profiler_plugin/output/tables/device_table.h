// Formats the rows from DeviceTimes as a table, as CSV or as JSON.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DEVICE_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DEVICE_TABLE_H_

#include <string>
#include <vector>

#include "keyway/profiler_plugin/device_time.h"

namespace keyway::profiler::internal {

std::string FormatDeviceTable(const std::vector<DeviceTime>& rows);
std::string FormatDeviceCsv(const std::vector<DeviceTime>& rows);

// {"rows": [{...}, ...], "slowest_rank": N, "warnings": [...]}
std::string FormatDeviceJson(const std::vector<DeviceTime>& rows,
                             const std::vector<std::string>& warnings);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_DEVICE_TABLE_H_
