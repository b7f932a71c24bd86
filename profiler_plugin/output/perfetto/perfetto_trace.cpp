// Writes Perfetto's protobuf format, either for a whole profile (WritePerfettoTrace) or one batch
// at a time (PerfettoStream).

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/casts.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_sequence.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_stream.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_tracks.h"
#include "keyway/profiler_plugin/output/perfetto/proto_writer.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

namespace pf = perfetto;

// In a stream, an unfinished event gets a placeholder slice once it has run for this long.
constexpr std::int64_t kLongRunningNs = 333'000'000;

// A sink for TraceArgs that forwards arguments to a sequence, except that the running total of
// memory becomes the value of a counter track. Derived arguments are left out.
struct MemoryCounterSink {
  void Integer(Arg arg, std::int64_t value) const {
    if (arg != Arg::kTotalAllocated) return sequence.Integer(arg, value);
    out.Varint(pf::event::kCounterTrackUuid, counter_uuid);
    out.Varint(pf::event::kCounterValue, static_cast<std::uint64_t>(value));
  }
  void Unsigned(Arg arg, std::uint64_t value) const { sequence.Unsigned(arg, value); }
  void Flag(Arg arg, bool value) const { sequence.Flag(arg, value); }
  void Shared(SharedArgs args) const { sequence.Shared(args); }
  void Argument(Id name, ArgumentTable::Value value) const { sequence.Argument(name, value); }
  template <class T>
  void Derived(Arg /*arg*/, T /*value*/) const {}

  PerfettoSequence& sequence;
  ProtoWriter& out;
  std::uint64_t counter_uuid;
};

}  // namespace

// Writes a whole profile, or one batch of a stream.
class PerfettoWriter {
 public:
  PerfettoWriter(const ProfileData& data, const TraceLayout& layout, const TracePreamble& preamble,
                 PerfettoStream* stream = nullptr, bool is_last = true)
      : data_(data),
        layout_(layout),
        preamble_(preamble),
        stream_(stream),
        is_last_(is_last),
        batch_(stream != nullptr ? ++stream->batch_count_ : 0),
        args_(data, stream != nullptr ? stream->allocated_ : own_allocated_),
        sequences_(layout.lanes().size()) {}

  void Write(PerfettoStream::Sink sink) {
    const auto flush_if_full = [&] {
      if (out_.bytes().size() < kFlushBytes) return;
      sink(out_.bytes());
      out_.Clear();
    };
    WritePreamble();
    std::int64_t running_until_ns = 0;
    for (const TraceLayout::Slice& slice : layout_.slices()) {
      const Result& result = data_.results[slice.result];
      // An event's final duration can be slightly shorter than an earlier batch showed. Testing
      // against half the threshold makes sure that its placeholder is still ended.
      if (stream_ != nullptr && result.duration_ns() >= kLongRunningNs / 2)
        UpdatePlaceholder(result);
      if (IsWritten(result)) {
        WriteSlice(slice);
      } else {
        running_until_ns = result.end_ns;
      }
      flush_if_full();
    }
    for (const auto& sequence : sequences_) {
      if (sequence != nullptr) sequence->EndUntil(UINT64_MAX);
    }
    for (const CounterValue& counter : data_.counters) {
      WriteLoose(pf::event::kCounter, tracks_.OfCounter(counter), counter.ns, [&] {
        out_.Fixed64(pf::event::kRealCounterValue, absl::bit_cast<std::uint64_t>(counter.value));
      });
      flush_if_full();
    }
    if (stream_ != nullptr && !stream_->running_.empty()) {
      // Write a packet with only a timestamp. If the process is killed, it tells a reader how long
      // the unfinished events had been running.
      out_.Message(pf::trace::kPacket, [&] {
        out_.Varint(pf::packet::kTimestamp, running_until_ns);
        out_.Varint(pf::packet::kSequenceId, pf::kLooseSequence);
      });
    }
    if (is_last_) WriteMetadata(pf::kEndName, "1");
    sink(out_.bytes());
  }

 private:
  bool IsWritten(const Result& result) const { return result.finished || is_last_; }

  void WritePreamble() {
    if (batch_ <= 1) {
      out_.Raw(pf::kSignature);
      WriteMetadata(pf::kKindName, stream_ != nullptr ? stream_->kind_ : pf::kExport);
    }
    const std::string text = preamble_.Text(base_ns_);
    if (stream_ != nullptr && std::exchange(stream_->preamble_, text) == text &&
        data_.dropped_events == 0)
      return;
    WriteMetadata(pf::kPreambleName, text);
  }

  void WriteMetadata(std::string_view name, std::string_view text) {
    out_.Message(pf::trace::kPacket, [&] {
      out_.Message(pf::packet::kChromeEvents, [&] {
        out_.Message(pf::chrome_events::kMetadata, [&] {
          out_.Bytes(pf::metadata::kName, name);
          out_.Bytes(pf::metadata::kStringValue, text);
        });
      });
    });
  }

  [[gnu::flatten]] void WriteSlice(TraceLayout::Slice slice) {
    const Result& result = data_.results[slice.result];
    const auto start_ns = static_cast<std::uint64_t>(result.start_ns - base_ns_);
    if (sequences_[slice.lane] == nullptr) StartSequence(slice.lane, start_ns);
    const auto* const allocation = result.As<AllocationPayload>();
    const MemoryCounterSink sink{
        *sequences_[slice.lane], out_,
        allocation != nullptr ? tracks_.OfMemory(data_.tracks[result.track], allocation->device)
                              : 0};
    const std::uint64_t hand_over =
        stream_ != nullptr && result.is_adopted ? WriteHandOver(result) : 0;
    sink.sequence.Begin(result, start_ns, [&] {
      args_.Visit(result, sink);
      for (const TraceLayout::Arrow& arrow : layout_.ArrowsFrom(slice.result)) {
        if (IsDrawn(arrow)) out_.Fixed64(pf::event::kFlowId, FlowIdOf(arrow));
      }
      layout_.ForEachArrowTo(slice.result, [&](const TraceLayout::Arrow& arrow) {
        if (IsDrawn(arrow)) out_.Fixed64(pf::event::kTerminatingFlowId, FlowIdOf(arrow));
      });
      if (hand_over != 0) out_.Fixed64(pf::event::kTerminatingFlowId, hand_over);
    });
  }

  std::uint64_t FlowIdOf(const TraceLayout::Arrow& arrow) const {
    return (batch_ << 33) | arrow.id();
  }

  // Whether to write this arrow. Both of its ends must be written in this batch. Perfetto also
  // cannot draw an arrow that goes back in time, as one does if clock skew makes a kernel seem to
  // start before its launch.
  bool IsDrawn(const TraceLayout::Arrow& arrow) const {
    const Result& from = data_.results[arrow.from.result];
    const Result& to = data_.results[arrow.to];
    return from.start_ns <= to.start_ns && IsWritten(from) && IsWritten(to);
  }

  [[gnu::noinline]] void StartSequence(Index lane, std::uint64_t start_ns) {
    const PerfettoTracks::Descriptor track = tracks_.OfLane(lane);
    sequences_[lane] = std::make_unique<PerfettoSequence>(data_, out_, lane + 1);
    // Perfetto rejects a clock snapshot that goes back in time, so every batch of a stream starts
    // its sequences' clocks from the same time.
    sequences_[lane]->Start(track.bytes, track.uuid,
                            stream_ != nullptr ? stream_->first_ns_ : start_ns);
  }

  // Writes an event that belongs to no lane's sequence. See perfetto::kLooseSequence.
  template <class WriteMore>
  void WriteLoose(pf::event::Type type, std::uint64_t track, std::int64_t ns,
                  WriteMore write_more) {
    out_.Message(pf::trace::kPacket, [&] {
      out_.Varint(pf::packet::kTimestamp, ns - base_ns_);
      out_.Varint(pf::packet::kSequenceId, pf::kLooseSequence);
      out_.Message(pf::packet::kTrackEvent, [&] {
        out_.Varint(pf::event::kType, type);
        out_.Varint(pf::event::kTrackUuid, track);
        write_more();
      });
    });
  }

  // Starts the arrow for an adoption in a stream. The event that handed the work over may have been
  // written in an earlier batch, so the arrow starts at a new instant event on that event's thread.
  // Only the worker's first event after a hand-over gets an arrow. Returns the arrow's flow id, or
  // 0 if `child` gets none.
  [[gnu::noinline]] std::uint64_t WriteHandOver(const Result& child) {
    const Adoption& adoption = *data_.AdoptionOf(child);
    if (std::exchange(latest_hand_overs_[child.track], adoption.ns) == adoption.ns ||
        adoption.ns > child.start_ns)
      return 0;
    const std::uint64_t id = FlowIdOf({{}, adoption.child, true});
    WriteLoose(pf::event::kInstant, tracks_.OfThread(adoption.track), adoption.ns, [&] {
      out_.Bytes(pf::event::kCategory, kHandOverCategory);
      out_.Bytes(pf::event::kName, "hand over");
      out_.Fixed64(pf::event::kFlowId, id);
    });
    return id;
  }

  // Begins a placeholder slice for an unfinished event that has run for long enough, or ends the
  // placeholder of an event that is now being written.
  void UpdatePlaceholder(const Result& result) {
    if (const auto shown = stream_->running_.find(result.correlation_id);
        shown != stream_->running_.end()) {
      if (!IsWritten(result)) return;
      WriteLoose(pf::event::kEnd, shown->second, result.end_ns, [] {});
      stream_->running_.erase(shown);
    }
    if (IsWritten(result) || result.duration_ns() < kLongRunningNs) return;

    const Track& track = data_.tracks[result.track];
    const std::string& name = data_.strings[result.name];
    std::string json =
        absl::StrCat(result.is_async ? R"("ph": "b", "id": 0)" : R"("ph": "B")", R"(, "cat": ")",
                     kCategories[CategoryOf(result)], R"(", "name": )", support::JsonString(name),
                     ", ", preamble_.PlaceOf(track),
                     R"(, "args": {"finished": false, "External id": )", result.correlation_id);
    if (const auto* const graph = result.As<GraphPayload>())
      absl::StrAppend(&json, R"(, "Is graph": true, "Graph id": )", graph->id);
    const std::uint64_t lane = stream_->running_[result.correlation_id] =
        tracks_.AddRunning(track, json + "}");
    WriteLoose(pf::event::kBegin, lane, result.start_ns, [&] {
      out_.Bytes(pf::event::kCategory, "running");
      out_.Bytes(pf::event::kName, "running: " + support::ValidUtf8(name));
    });
  }

  const ProfileData& data_;
  const TraceLayout& layout_;
  const TracePreamble& preamble_;
  PerfettoStream* const stream_;  // Null for a whole profile.
  const bool is_last_;
  const std::uint64_t batch_;  // The batch's number from 1, or 0 for a whole profile.
  // Subtracted from every time. It is 0 unless the profile has negative times, which Perfetto does
  // not allow.
  const std::int64_t base_ns_ = std::min<std::int64_t>(layout_.start_ns(), 0);
  TraceArgs::Allocated own_allocated_;
  TraceArgs args_;
  ProtoWriter out_;
  PerfettoTracks tracks_{data_, layout_, preamble_, batch_, out_};
  std::vector<std::unique_ptr<PerfettoSequence>> sequences_;  // By lane.
  // For each worker's track, the time of the latest hand-over that WriteHandOver has seen.
  std::vector<std::int64_t> latest_hand_overs_ = std::vector<std::int64_t>(data_.tracks.size());
};

void WritePerfettoTrace(const ProfileData& data, const TraceOptions& options, OutputFile& file) {
  const TraceLayout layout(data);
  const TracePreamble preamble(data, layout, options);
  PerfettoWriter(data, layout, preamble).Write([&file](std::string_view bytes) {
    file.Write(bytes);
  });
}

void PerfettoStream::Write(const ProfileData& batch, bool is_last, Sink sink) {
  const TraceLayout layout(batch);
  const TracePreamble preamble(batch, layout, options_);
  PerfettoWriter(batch, layout, preamble, this, is_last).Write(sink);
}

}  // namespace keyway::profiler::internal
