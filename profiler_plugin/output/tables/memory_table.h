// The parts of an explanation that are about memory.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_MEMORY_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_MEMORY_TABLE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/tables/phase_names.h"

namespace keyway::profiler::internal {

inline constexpr std::array<OutputWords, kMemoryRoleCount> kRoleNames = {
    {{"earlier", "from before profiling"},
     {"parameters", "parameters"},
     {"gradients", "gradients"},
     {"optimizer_state", "optimizer state"},
     {"saved_activations", "saved activations"},
     {"temporaries", "temporaries"},
     {"long_lived", "other long-lived"},
     {"failed_step", "of the failed step"}}};

// The peak by role, by line and by module. Each has at most `most` parts, largest first, which add
// up to the peak.
using PeakParts = std::vector<std::pair<std::string, std::int64_t>>;
std::array<PeakParts, 3> PartsOf(const MemoryUse& use, std::size_t most);

// Those three side by side, as lines of at most 100 columns, with a heading and up to `most` rows.
std::vector<std::string> FormatHolders(const MemoryUse& use, std::size_t most);

// Sentences on the peak, and on the allocation that failed. The second is empty if none has.
std::string PeakSentence(const MemoryUse& use, bool with_rank);
std::string FailureSentence(const MemoryUse& use);

// The message for an allocation that has just failed. The peak of `use` must be that moment.
std::string FormatFailure(const MemoryUse& use);

struct MemoryGauge {
  std::string device;
  std::int64_t allocated;
  std::int64_t peak;
};
// More metrics to follow those of FormatPrometheus.
std::string FormatMemoryMetrics(const std::vector<MemoryGauge>& gauges, const MetricLabels& labels);

// The value of "memory" in an explanation's JSON.
std::string MemoryAsJson(const std::vector<MemoryUse>& uses);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_MEMORY_TABLE_H_
