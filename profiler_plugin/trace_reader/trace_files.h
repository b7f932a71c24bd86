// The parts of ReadChromeTraces, for keyway-trace to read a folder a file at a time.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/trace_reader.h"

namespace keyway::profiler::internal {

// What a file holds that its Results do not, in words for people, and how often.
using LeftOut = std::map<std::string, std::uint64_t, std::less<>>;

// The paths, with each folder replaced by its traces in the order of their names.
std::vector<std::string> TraceFiles(const std::vector<std::string>& paths);

// Adds one file to `data`, and returns a hash of its events. `rank` is for a file that names none.
// Unless it is null, `left_out` is added to.
std::size_t ReadTraceFile(const std::string& path, int rank, const ReadOptions& options,
                          ProfileData& data, LeftOut* left_out = nullptr);

// The same for several, each of whose rank is its place in the list unless it names one.
void ReadTraceFiles(const std::vector<std::string>& files, const ReadOptions& options,
                    ProfileData& data, LeftOut* left_out = nullptr);

// Notices a trace that is given twice.
class TwinCheck {
 public:
  // A warning, if an earlier file had this hash.
  std::optional<std::string> Add(const std::string& path, std::size_t hash);

 private:
  std::map<std::size_t, std::string> paths_by_hash_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_
