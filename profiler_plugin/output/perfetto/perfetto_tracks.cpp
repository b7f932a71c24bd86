#include "keyway/profiler_plugin/output/perfetto/perfetto_tracks.h"

#include <unistd.h>

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/perfetto/proto_writer.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

namespace pf = perfetto;
using support::ValidUtf8;

// Adds `id` to `taken`, and returns whether it can be used as a pid or tid. Perfetto merges
// processes or threads that have the same id, and allows only 31 bits for an id.
bool TryClaimId(std::int64_t id, std::set<std::int64_t>& taken) {
  return id > 0 && id <= INT32_MAX && taken.insert(id).second;
}

std::uint64_t ThreadUuid(const Track& track) { return (std::uint64_t{1} << 62) + track.tid; }

}  // namespace

std::uint64_t PerfettoTracks::StableUuid(std::string_view identity) {
  // A daemon goes on with its launcher's file, and needs tracks of its own.
  return batch_ == 0 ? ++last_uuid_ : absl::HashOf(identity, getpid()) | (std::uint64_t{1} << 63);
}

template <class Write>
std::uint64_t PerfettoTracks::Add(std::uint64_t uuid, Write write) {
  out_.Message(pf::trace::kPacket, [&] {
    out_.Message(pf::packet::kTrackDescriptor, [&] {
      out_.Varint(pf::track::kUuid, uuid);
      write();
    });
  });
  return uuid;
}

PerfettoTracks::Process PerfettoTracks::ProcessOf(const Track& track) {
  const auto [entry, is_new] = processes_.try_emplace({track.rank, track.pid, track.is_device});
  if (!is_new) return entry->second;
  std::int64_t pid = track.is_device ? 0 : track.pid;
  while (!TryClaimId(pid, pids_)) pid = next_spare_pid_++;
  const std::string rank =
      preamble_.has_several_ranks() ? absl::StrCat("[rank ", track.rank, "] ") : "";
  const std::uint64_t uuid = Add(StableUuid("process"), [&] {
    out_.Message(pf::track::kProcess, [&] {
      out_.Varint(pf::track::kPid, pid);
      out_.Bytes(pf::track::kProcessName, ValidUtf8(rank + preamble_.ProcessNameOf(track)));
    });
  });
  return entry->second = {uuid, pid};
}

void PerfettoTracks::WriteThread(const Track& track, std::int64_t pid,
                                 ProtoWriter& descriptor) const {
  descriptor.Message(pf::track::kThread, [&] {
    descriptor.Varint(pf::track::kPid, pid);
    descriptor.Varint(pf::track::kTid, track.tid);
    // In a stream, do not write a default name over a real name from an earlier batch.
    if (batch_ == 0 || !track.name.empty())
      descriptor.Bytes(pf::track::kThreadName,
                       ValidUtf8(track.name.empty() ? "thread" : track.name));
  });
}

PerfettoTracks::Descriptor PerfettoTracks::OfLane(Index lane) {
  const Lane& own = layout_.lanes()[lane];
  const Track& track = data_.tracks[own.track];
  const Process process = ProcessOf(track);
  const bool is_thread =
      own.kind == Lane::Kind::kMain && !track.is_device && TryClaimId(track.tid, tids_);
  const std::uint64_t uuid =
      is_thread && batch_ != 0 ? ThreadUuid(track) : (batch_ << 32) + lane + 1;
  ProtoWriter descriptor;
  descriptor.Varint(pf::track::kUuid, uuid);
  if (is_thread) {
    WriteThread(track, process.pid, descriptor);
  } else {
    descriptor.Varint(pf::track::kParentUuid, process.uuid);
    descriptor.Bytes(pf::track::kName, ValidUtf8(preamble_.NameOf(lane)));
  }
  std::string members = preamble_.PlaceOf(lane);
  if (own.kind == Lane::Kind::kAsync)
    absl::StrAppend(&members, ", \"thread\": ", track.tid, ", \"id\": ", lane);
  descriptor.Bytes(pf::track::kDescription, members);
  return {uuid, std::string(descriptor.bytes())};
}

std::uint64_t PerfettoTracks::OfThread(Index track) {
  std::uint64_t& uuid = threads_[track];
  if (uuid != 0) return uuid;
  const Track& thread = data_.tracks[track];
  const Process process = ProcessOf(thread);
  return uuid = Add(ThreadUuid(thread), [&] {
           WriteThread(thread, process.pid, out_);
           out_.Bytes(pf::track::kDescription, preamble_.PlaceOf(thread));
         });
}

std::uint64_t PerfettoTracks::OfMemory(const Track& track, int device) {
  std::uint64_t& uuid = memories_[{track.rank, device}];
  if (uuid != 0) return uuid;
  const Process process = ProcessOf(track);
  const std::string name = device < 0 ? "CPU memory" : absl::StrCat("GPU ", device, " memory");
  return uuid = Add(StableUuid(name), [&] {
           out_.Varint(pf::track::kParentUuid, process.uuid);
           out_.Bytes(pf::track::kName, name);
           out_.Message(pf::track::kCounter,
                        [&] { out_.Varint(pf::track::kCounterUnit, pf::track::kUnitBytes); });
         });
}

std::uint64_t PerfettoTracks::OfCounter(const CounterValue& counter) {
  const Track& track = data_.tracks[counter.track];
  std::uint64_t& uuid = counters_[{track.rank, track.pid, counter.name}];
  if (uuid != 0) return uuid;
  const Process process = ProcessOf(track);
  const std::string& name = data_.strings[counter.name];
  return uuid = Add(StableUuid("counter " + name), [&] {
           out_.Varint(pf::track::kParentUuid, process.uuid);
           out_.Bytes(pf::track::kName, ValidUtf8(name));
           out_.Message(pf::track::kCounter, [] {});
           out_.Bytes(pf::track::kDescription,
                      absl::StrCat(R"("ph": "C", "cat": ")", kCounterCategory, R"(", "name": )",
                                   support::JsonString(name), ", ", preamble_.PlaceOf(track)));
         });
}

std::uint64_t PerfettoTracks::AddRunning(const Track& track, std::string_view json) {
  const Process process = ProcessOf(track);
  return Add(++last_uuid_, [&] {
    out_.Varint(pf::track::kParentUuid, process.uuid);
    out_.Bytes(pf::track::kName, absl::StrCat("thread ", track.tid, ", running"));
    out_.Bytes(pf::track::kDescription, json);
  });
}

}  // namespace keyway::profiler::internal
