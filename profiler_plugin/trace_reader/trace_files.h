// The steps of ReadChromeTraces. They are declared here so that keyway-trace can read a folder one
// file at a time.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/analysis/cut.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"

namespace keyway::profiler::internal {

// The things in a file that its Results do not keep: a description for the user, and a count.
using LeftOut = std::map<std::string, std::uint64_t, std::less<>>;

struct TraceFiles {
  std::vector<std::string> paths;
  std::vector<std::string> warnings;  // About files that were left out, or that may not belong.
};

// Replaces each folder in `paths` by its traces, in the order of their names. It leaves out the
// files that remain from an earlier run with the same output name.
TraceFiles FindTraceFiles(const std::vector<std::string>& paths);

inline constexpr std::size_t kEventsInAPart = std::size_t{1} << 18;

// Ways to read a stream that is too long to hold. They apply only to a regular file that was
// written in batches, which has no device work.
struct InParts {
  // If set, it is called from time to time with the events so far, which are then cleared. They
  // have no links, and are in the file's order. The last part stays in the data.
  std::function<void(const ProfileData& part)> on_part;
  std::size_t events_in_a_part = kEventsInAPart;
  // If set, only the events that overlap it are kept, and `extent` is widened to take in all.
  std::optional<Range> window;
  Range extent;
};

// Adds one file to `data`, and returns a hash of its events for TwinCheck. `rank` is used if the
// file does not name its own. If `left_out` is not null, the file's counts are added to it.
std::size_t ReadTraceFile(FileSource& source, int rank, ProfileData& data,
                          LeftOut* left_out = nullptr, InParts* parts = nullptr);

// Adds several files to `data`. A file that does not name its rank gets its position in the list.
void ReadTraceFiles(const TraceFiles& files, const ReadOptions& options, ProfileData& data,
                    LeftOut* left_out = nullptr, InParts* parts = nullptr);

// The same as KeyAverages of the file, but a stream takes memory that does not grow with its
// length, if ThreadFold::CanMake the rows. Sets `hash` as ReadTraceFile returns it.
Summary SummarizeTraceFile(FileSource& source, int rank, const SummaryOptions& options,
                           std::size_t& hash, std::size_t events_in_a_part = kEventsInAPart);

// Notices a trace that is given twice.
class TwinCheck {
 public:
  // Returns a warning if an earlier file had the same hash.
  std::optional<std::string> Add(const std::string& path, std::size_t hash);

 private:
  std::map<std::size_t, std::string> paths_by_hash_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_TRACE_FILES_H_
