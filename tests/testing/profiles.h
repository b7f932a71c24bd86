// Ways to look at profiles and summaries.

#ifndef KEYWAY_TESTS_TESTING_PROFILES_H_
#define KEYWAY_TESTS_TESTING_PROFILES_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/profiler.h"

namespace kp = keyway::profiler;

// The tree as text, such as "a(b c) d". An event that is unfinished gets '+', and an async one '~'.
std::string Outline(const kp::Profile& profile);

// The first with this name. They throw if there is none.
kp::KinetoEvent EventNamed(const kp::Profile& profile, std::string_view name);
kp::FunctionEvent RowNamed(const kp::Summary& summary, std::string_view name);

// Device time in whole nanoseconds, by "device\t<name>", "operator\t<name>" or "unattributed\t-":
// of a profile, and as a *.device.tsv file gives it.
using DeviceTotals = std::map<std::string, std::int64_t>;
DeviceTotals DeviceTotalsOf(const kp::Profile& profile);
DeviceTotals ReadDeviceTotals(const std::string& path);

// The paths of the reference traces in a folder, without ".json.gz". Throws if there are none.
std::vector<std::string> ReferenceTraces(std::string_view folder);

// What this process holds.
std::int64_t ResidentBytes();

#endif  // KEYWAY_TESTS_TESTING_PROFILES_H_
