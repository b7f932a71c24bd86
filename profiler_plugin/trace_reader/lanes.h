// A lane is one row of a trace's timeline, identified by its events' "pid" and "tid". Either id may
// be a number or text.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_LANES_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_LANES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Turns one file's process and thread ids into Tracks, and keeps their names.
class Lanes {
 public:
  struct Process {
    int rank;  // From a label in the pid, as in "[TP01] 50". Negative if there is none.
    std::int64_t pid;
    std::string name = {};
    std::string labels = {};
  };

  explicit Lanes(ProfileData& data)
      : data_(data), first_track_(static_cast<Index>(data.tracks.size())) {}

  // Finds or adds the process with this "pid".
  Process& ProcessOf(simdjson::dom::element pid);
  // The process of a thread's track. Do not call this after Finish, which changes the ranks by
  // which processes are looked up.
  const Process& ProcessOf(Index track) const;

  // These find or add the track of a thread, and of a device's stream.
  Index ThreadOf(const Process& process, simdjson::dom::element tid);
  Index ThreadOf(const Process& process, std::int64_t tid) {
    return TrackOf(process.rank, process.pid, tid, false);
  }
  Index Stream(int rank, std::int64_t device, std::int64_t stream);

  // The number that stands for a thread id, which may be text.
  std::int64_t NumberOfId(simdjson::dom::element id);

  const std::map<std::pair<int, std::int64_t>, Process>& processes() const { return processes_; }

  // Copies the processes' names to their tracks, and gives `rank` to each track that has no rank.
  void Finish(int rank);

 private:
  std::int64_t NumberOfName(std::string_view name);
  int RankOfLabel(std::string_view label);
  Index TrackOf(int rank, std::int64_t pid, std::int64_t tid, bool is_device);

  ProfileData& data_;
  const Index first_track_;
  std::map<std::pair<int, std::int64_t>, Process> processes_;
  std::map<std::string, int, std::less<>> ranks_by_label_;
  support::HashMap<std::tuple<int, std::int64_t, std::int64_t, bool>, Index> tracks_;
  TextTable names_;  // Ids that are given as text.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_LANES_H_
