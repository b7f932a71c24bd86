// What the outputs call each Phase.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_PHASE_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_PHASE_NAMES_H_

#include <array>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/explain.h"

namespace keyway::profiler::internal {

struct OutputWords {
  const char* key;  // In JSON.
  const char* words;
};
inline constexpr std::array<OutputWords, kPhaseCount> kPhaseNames = {
    {{"setup", "imports"},
     {"data", "getting data"},
     {"forward", "forward"},
     {"backward", "backward"},
     {"optimizer", "optimizer"},
     {"compile", "compiling"},
     {"communication", "communication"},
     {"device_wait", "waiting for the device"},
     {"outside", "outside operators"}}};

// Such as "34.2 ms".
std::string RoughTime(double us);

// A line with a bar for each phase, largest first.
std::vector<std::string> PhaseBars(const PhaseTimes& phases);

// The explanation's first sentence: the wall time, the set-up and the steps.
std::string Headline(const Explanation& explanation);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_PHASE_NAMES_H_
