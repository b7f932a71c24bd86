// The track descriptors of a Perfetto trace. Perfetto calls every row of its timeline a track, so
// its tracks include keyway's lanes, processes and counters.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_TRACKS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_TRACKS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/perfetto/proto_writer.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"

namespace keyway::profiler::internal {

// Writes each track's descriptor when the track is first used, and returns the track's uuid.
class PerfettoTracks {
 public:
  // `batch` is 0 for a whole profile. For a stream it is the batch's number, from 1. Threads and
  // counters keep the same uuids in every batch, while other lanes get new uuids each time.
  PerfettoTracks(const ProfileData& data, const TraceLayout& layout, const TracePreamble& preamble,
                 std::uint64_t batch, ProtoWriter& out)
      : data_(data),
        layout_(layout),
        preamble_(preamble),
        batch_(batch),
        out_(out),
        last_uuid_((batch << 32) + layout.lanes().size()) {}

  // OfLane returns the encoded TrackDescriptor instead of writing it, because the caller must write
  // it in the lane's own sequence.
  struct Descriptor {
    std::uint64_t uuid;
    std::string bytes;
  };
  Descriptor OfLane(Index lane);

  // The track of a thread's main lane. Only for streams.
  std::uint64_t OfThread(Index track);
  // The counter track for the memory in use on `device`, or on the host if `device` is negative.
  std::uint64_t OfMemory(const Track& track, int device);
  std::uint64_t OfCounter(const CounterValue& counter);
  // Adds a track for the placeholder of one event that is still running. Only for streams. `json`
  // is the members of the event's JSON "B" record, which keyway's reader uses if the event never
  // ends.
  std::uint64_t AddRunning(const Track& track, std::string_view json);

 private:
  struct Process {
    std::uint64_t uuid;
    std::int64_t pid;
  };

  Process ProcessOf(const Track& track);
  void WriteThread(const Track& track, std::int64_t pid, ProtoWriter& descriptor) const;
  // A uuid for a track that must stay the same across batches. In a stream it is a hash of
  // `identity`, and for a whole profile it is simply the next number.
  std::uint64_t StableUuid(std::string_view identity);
  template <class Write>
  std::uint64_t Add(std::uint64_t uuid, Write write);

  const ProfileData& data_;
  const TraceLayout& layout_;
  const TracePreamble& preamble_;
  const std::uint64_t batch_;
  ProtoWriter& out_;
  std::uint64_t last_uuid_;  // Starts after the uuids that are reserved for the lanes.
  std::map<std::tuple<int, std::int64_t, bool>, Process> processes_;
  std::map<Index, std::uint64_t> threads_;
  std::map<std::pair<int, int>, std::uint64_t> memories_;                // By rank and device.
  std::map<std::tuple<int, std::int64_t, Id>, std::uint64_t> counters_;  // By rank, pid and name.
  std::set<std::int64_t> pids_;
  std::set<std::int64_t> tids_;
  // The next made-up pid, for a device or for a process whose real pid cannot be used.
  std::int64_t next_spare_pid_ = 1'500'000'000;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_TRACKS_H_
