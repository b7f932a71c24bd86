// WritePerfettoTrace.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/perfetto_sequence.h"
#include "keyway/profiler_plugin/output/proto_writer.h"
#include "keyway/profiler_plugin/output/trace_args.h"
#include "keyway/profiler_plugin/output/trace_layout.h"
#include "keyway/profiler_plugin/output/trace_preamble.h"
#include "keyway/profiler_plugin/output/trace_writers.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

namespace pf = perfetto;

// Passes arguments on to a sequence, but turns the running total of memory into a counter's value.
struct CountingSink {
  void Integer(Arg arg, std::int64_t value) const {
    if (arg != Arg::kTotalAllocated) return sequence.Integer(arg, value);
    out.Varint(pf::event::kCounterTrackUuid, counter_uuid);
    out.Varint(pf::event::kCounterValue, static_cast<std::uint64_t>(value));
  }
  void Unsigned(Arg arg, std::uint64_t value) const { sequence.Unsigned(arg, value); }
  void Flag(Arg arg, bool value) const { sequence.Flag(arg, value); }
  void Shared(SharedArgs args) const { sequence.Shared(args); }
  template <class T>
  void Derived(Arg /*arg*/, T /*value*/) const {}

  PerfettoSequence& sequence;
  ProtoWriter& out;
  std::uint64_t counter_uuid;
};

class PerfettoWriter {
 public:
  PerfettoWriter(const ProfileData& data, const TraceLayout& layout, const TracePreamble& preamble)
      : data_(data),
        layout_(layout),
        preamble_(preamble),
        args_(data),
        sequences_(layout.lanes().size()),
        last_uuid_(layout.lanes().size()) {}

  void Write(OutputFile& file) {
    out_.Raw(pf::kSignature);
    out_.Message(pf::trace::kPacket, [&] {
      out_.Message(pf::packet::kChromeEvents, [&] {
        out_.Message(pf::chrome_events::kMetadata, [&] {
          out_.Bytes(pf::metadata::kName, pf::kPreambleName);
          out_.Bytes(pf::metadata::kStringValue, preamble_.Text(base_ns_));
        });
      });
    });
    for (const TraceLayout::Slice& slice : layout_.slices()) {
      WriteSlice(slice);
      if (out_.bytes().size() < kFlushBytes) continue;
      file.Write(out_.bytes());
      out_.Clear();
    }
    for (const auto& sequence : sequences_) sequence->EndUntil(UINT64_MAX);
    file.Write(out_.bytes());
  }

 private:
  void WriteSlice(TraceLayout::Slice slice) {
    const Result& result = data_.results[slice.result];
    const auto start_ns = static_cast<std::uint64_t>(result.start_ns - base_ns_);
    if (sequences_[slice.lane] == nullptr) StartSequence(slice.lane, start_ns);
    const auto* const allocation = result.As<AllocationPayload>();
    const CountingSink sink{
        *sequences_[slice.lane], out_,
        allocation != nullptr ? CounterOf(data_.tracks[result.track], allocation->device) : 0};
    sink.sequence.Begin(result, start_ns, [&] {
      args_.Visit(result, sink);
      // An arrow's id comes from the result that it leads to.
      for (const TraceLayout::Arrow& arrow : layout_.ArrowsFrom(slice.result)) {
        if (RunsForward(slice.result, arrow.to)) out_.Fixed64(pf::event::kFlowId, arrow.to + 1);
      }
      const Index source = layout_.SourceOf(result);
      if (source != kNone && RunsForward(source, slice.result))
        out_.Fixed64(pf::event::kTerminatingFlowId, slice.result + 1);
    });
  }

  // Where clocks are skewed, a kernel can seem to start before its launch. Perfetto cannot draw
  // that.
  bool RunsForward(Index from, Index to) const {
    return data_.results[from].start_ns <= data_.results[to].start_ns;
  }

  void StartSequence(Index lane, std::uint64_t start_ns) {
    const Lane& own = layout_.lanes()[lane];
    const Track& track = data_.tracks[own.track];
    const Process process = ProcessOf(track);
    ProtoWriter descriptor;
    descriptor.Varint(pf::track::kUuid, lane + 1);
    const bool is_thread =
        own.kind == Lane::Kind::kMain && !track.is_device && IsFreeId(track.tid, tids_);
    if (is_thread) {
      descriptor.Message(pf::track::kThread, [&] {
        descriptor.Varint(pf::track::kPid, process.pid);
        descriptor.Varint(pf::track::kTid, track.tid);
        descriptor.Bytes(pf::track::kThreadName,
                         support::ValidUtf8(track.name.empty() ? "thread" : track.name));
      });
    } else {
      descriptor.Varint(pf::track::kParentUuid, process.uuid);
      descriptor.Bytes(pf::track::kName, support::ValidUtf8(preamble_.NameOf(lane)));
    }
    descriptor.Bytes(pf::track::kDescription,
                     preamble_.PlaceOf(lane) +
                         (own.kind == Lane::Kind::kAsync
                              ? absl::StrCat(", \"thread\": ", track.tid, ", \"id\": ", lane)
                              : ""));
    sequences_[lane] = std::make_unique<PerfettoSequence>(data_, out_, lane + 1);
    sequences_[lane]->Start(descriptor.bytes(), start_ns);
  }

  // Perfetto takes two processes or threads with one id for the same, and has only 31 bits for it.
  static bool IsFreeId(std::int64_t id, std::set<std::int64_t>& taken) {
    return id > 0 && id <= INT32_MAX && taken.insert(id).second;
  }

  template <class Write>
  std::uint64_t AddTrack(Write write) {
    out_.Message(pf::trace::kPacket, [&] {
      out_.Message(pf::packet::kTrackDescriptor, [&] {
        out_.Varint(pf::track::kUuid, ++last_uuid_);
        write();
      });
    });
    return last_uuid_;
  }

  struct Process {
    std::uint64_t uuid;
    std::int64_t pid;
  };

  Process ProcessOf(const Track& track) {
    const auto [entry, is_new] = processes_.try_emplace({track.rank, track.pid, track.is_device});
    if (!is_new) return entry->second;
    std::int64_t pid = track.is_device ? 0 : track.pid;
    while (!IsFreeId(pid, pids_)) pid = next_spare_pid_++;
    const std::string rank =
        preamble_.has_several_ranks() ? absl::StrCat("[rank ", track.rank, "] ") : "";
    const std::uint64_t uuid = AddTrack([&] {
      out_.Message(pf::track::kProcess, [&] {
        out_.Varint(pf::track::kPid, pid);
        out_.Bytes(pf::track::kProcessName,
                   support::ValidUtf8(rank + preamble_.ProcessNameOf(track)));
      });
    });
    return entry->second = {uuid, pid};
  }

  std::uint64_t CounterOf(const Track& track, int device) {
    std::uint64_t& uuid = counters_[{track.rank, device}];
    if (uuid != 0) return uuid;
    const Process process = ProcessOf(track);
    return uuid = AddTrack([&] {
             out_.Varint(pf::track::kParentUuid, process.uuid);
             out_.Bytes(pf::track::kName,
                        device < 0 ? "CPU memory" : absl::StrCat("GPU ", device, " memory"));
             out_.Message(pf::track::kCounter,
                          [&] { out_.Varint(pf::track::kCounterUnit, pf::track::kUnitBytes); });
           });
  }

  const ProfileData& data_;
  const TraceLayout& layout_;
  const TracePreamble& preamble_;
  const std::int64_t base_ns_ =
      std::min<std::int64_t>(layout_.start_ns(), 0);  // Times must not be negative.
  TraceArgs args_;
  ProtoWriter out_;
  std::vector<std::unique_ptr<PerfettoSequence>> sequences_;  // By lane.
  std::uint64_t last_uuid_;                                   // The lanes have the first.
  std::map<std::tuple<int, std::int64_t, bool>, Process> processes_;
  std::map<std::pair<int, int>, std::uint64_t> counters_;
  std::set<std::int64_t> pids_;
  std::set<std::int64_t> tids_;
  std::int64_t next_spare_pid_ = 1'500'000'000;
};

}  // namespace

void WritePerfettoTrace(const ProfileData& data, const TraceLayout& layout,
                        const TracePreamble& preamble, OutputFile& file) {
  PerfettoWriter(data, layout, preamble).Write(file);
}

}  // namespace keyway::profiler::internal
