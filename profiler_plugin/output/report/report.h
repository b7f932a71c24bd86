// One HTML page that needs no other file and no network.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_

#include <string>
#include <vector>

#include "keyway/profiler_plugin/analysis/job.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/output/folded_stacks.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct Report {
  Summary summary;
  FoldedStacks cpu_stacks;
  FoldedStacks device_stacks;
  StepTimes steps;
  std::vector<DeviceTime> devices;
};

// Each part has a budget of bytes, and keeps what took the most time, so the page is under 2 MB. It
// says what it has left out.
std::string FormatReport(const std::string& title, const Report& report);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_
