#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_TRACKS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_TRACKS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/proto_writer.h"
#include "keyway/profiler_plugin/output/trace_layout.h"
#include "keyway/profiler_plugin/output/trace_preamble.h"

namespace keyway::profiler::internal {

// Describes the tracks of one profile to Perfetto, each on its first use, and gives their uuids.
class PerfettoTracks {
 public:
  // For one batch of a stream, `batch` is its number, from 1. Threads and counters then have the
  // same uuids in every batch, and other lanes new ones. For a whole profile it is 0.
  PerfettoTracks(const ProfileData& data, const TraceLayout& layout, const TracePreamble& preamble,
                 std::uint64_t batch, ProtoWriter& out)
      : data_(data),
        layout_(layout),
        preamble_(preamble),
        batch_(batch),
        out_(out),
        last_uuid_((batch << 32) + layout.lanes().size()) {}

  // A lane's TrackDescriptor is for the caller to write, in the lane's own sequence.
  struct Descriptor {
    std::uint64_t uuid;
    std::string bytes;
  };
  Descriptor OfLane(Index lane);

  // In a stream, the main lane of a thread.
  std::uint64_t OfThread(Index track);
  std::uint64_t OfMemory(const Track& track, int device);
  std::uint64_t OfCounter(const CounterValue& counter);
  // In a stream, a lane for one event that is still running. `json` is the members of its
  // beginning.
  std::uint64_t AddRunning(const Track& track, std::string_view json);

 private:
  struct Process {
    std::uint64_t uuid;
    std::int64_t pid;
  };

  Process ProcessOf(const Track& track);
  void WriteThread(const Track& track, std::int64_t pid, ProtoWriter& descriptor) const;
  // In a stream it depends on `identity` alone.
  std::uint64_t LastingUuid(std::string_view identity);
  template <class Write>
  std::uint64_t Add(std::uint64_t uuid, Write write);

  const ProfileData& data_;
  const TraceLayout& layout_;
  const TracePreamble& preamble_;
  const std::uint64_t batch_;
  ProtoWriter& out_;
  std::uint64_t last_uuid_;  // The lanes have the first.
  std::map<std::tuple<int, std::int64_t, bool>, Process> processes_;
  std::map<Index, std::uint64_t> threads_;
  std::map<std::pair<int, int>, std::uint64_t> memories_;                // By rank and device.
  std::map<std::tuple<int, std::int64_t, Id>, std::uint64_t> counters_;  // By rank, pid and name.
  std::set<std::int64_t> pids_;
  std::set<std::int64_t> tids_;
  std::int64_t next_spare_pid_ = 1'500'000'000;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_TRACKS_H_
