// The top-level keys by which a trace says which run it is of. A folder can hold the files of
// several runs, and adding those together would give figures that no run had.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_

#include <string_view>

namespace keyway::profiler::internal {

// Its text is "START/FIRST/OWN". START is when the run began, in nanoseconds since the Unix epoch.
// FIRST is the name of the first process's file, and OWN the name that this file was written under.
inline constexpr std::string_view kRunKey = "keywayRun";

// A snapshot has this key, whose text is its number.
inline constexpr std::string_view kSnapshotKey = "keywaySnapshot";

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_
