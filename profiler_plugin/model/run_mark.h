// The top-level keys by which a trace says which run it is of. A folder can hold the files of
// several runs, and adding those together would give figures that no run had.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_

#include <algorithm>
#include <string>
#include <string_view>

namespace keyway::profiler::internal {

// Its text is "START/FIRST/OWN". START is when the run began, in nanoseconds since the Unix epoch.
// FIRST is the name of the first process's file, and OWN the name that this file was written under.
inline constexpr std::string_view kRunKey = "keywayRun";

// A snapshot has this key, whose text is its number.
inline constexpr std::string_view kSnapshotKey = "keywaySnapshot";
// The key under which a trace holds the account that was sampled while it was recorded.
inline constexpr std::string_view kAccountKey = "keywayAccount";

// A stream that has a size renames its file when that is large enough: "t.pftrace" becomes
// "t.old1.pftrace", which becomes "t.old2.pftrace", and so on. Age 0 is the stream's own file.
inline constexpr int kOldestPart = 7;
inline std::string PartOfAge(std::string path, int age) {
  return age == 0
             ? path
             : path.insert(std::min(path.rfind('.'), path.size()), ".old" + std::to_string(age));
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RUN_MARK_H_
