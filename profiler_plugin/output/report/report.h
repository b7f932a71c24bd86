// The HTML report: a single page that needs no other file and no network.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_

#include <map>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/analysis/job.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/output/tables/folded_stacks.h"

namespace keyway::profiler::internal {

struct Report {
  // Takes the modules, and the stacks if it has any, from the account of the explanation's process.
  void TakeFrom(const Account& lead);

  Explanation explanation;
  FoldedStacks cpu_stacks = {};
  FoldedStacks device_stacks = {};
  FoldedStacks sampled_stacks = {};
  std::map<std::string, double> modules = {};  // The self time of each path, in microseconds.
  StepTimes steps = {};
  std::vector<DeviceTime> devices = {};
};

// Returns the page. Each section has a byte budget, which keeps the page under 2 MB. The table of
// rows and the flame graphs keep the items that took the most time, and say how many they left out.
std::string FormatReport(const std::string& title, const Report& report);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_REPORT_H_
