// Reads the packets of a Perfetto trace that keyway wrote. It relies on the JSON that the writer
// embeds: the "preamble", which is the JSON trace up to its first slice, and each track's
// description, which holds members such as "pid" and "tid".
//
// A "loose" event is one that is on no lane: a counter's value, or a placeholder for an event that
// was still running when a stream's batch was written. See docs/trace-format.md.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/casts.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/perfetto_events.h"
#include "keyway/profiler_plugin/trace_reader/proto_reader.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

namespace pf = perfetto;

constexpr std::size_t kChunkBytes = std::size_t{128} << 10;
constexpr std::size_t kMaxZerosInAPacket = 16;  // At its end, where only numbers can have any.
constexpr std::size_t kMaxPacketBytes = std::size_t{64} << 20;
constexpr std::uint64_t kLatestNs = 3'000'000'000'000'000'000;  // As for JSON. It is in 2065.

class PerfettoReader {
 public:
  PerfettoReader(FileReader& reader, InParts* parts)
      : json_(reader), file_(reader.source), data_(reader.file.data), wanted_parts_(parts) {}

  void Read() {
    try {
      while (!has_ended_) ReadChunk();
      Finish();
    } catch (const DamagedPerfetto&) {
      throw Error(file_.ErrorAt(position_, "this Perfetto trace is damaged. Copy the file again"));
    }
  }

 private:
  struct OpenSlice {
    Index index;  // kNone if it did not begin in the window.
    std::int64_t start_ns;
    std::uint64_t external_id;
  };
  // The state of one sequence of packets.
  struct Sequence {
    explicit Sequence(EmbeddedJson& json) : lane(json) {}

    PerfettoLane lane;
    std::uint64_t now_ns = 0;  // A packet's timestamp is the time since the previous packet.
    std::vector<OpenSlice> open;
    // By depth, the TrackEvent of each slice that began before the window, and may yet reach into
    // it.
    std::vector<std::string> early_events;
  };
  struct LooseTrack {
    std::string members;
    std::optional<CounterValue> counter = {};  // Its latest value, if it is a counter's.
  };

  // Appends the next part of the file to `bytes_`. A machine that goes down can leave zeros in
  // place of the last data, so zeros are held back until something else follows them.
  void ReadBytes() {
    more_.resize(std::max(kChunkBytes, bytes_.size()));
    more_.resize(file_.Read(more_.data(), more_.size()));
    has_ended_ = more_.empty();
    const std::size_t data_size = more_.find_last_not_of('\0') + 1;
    if (data_size > 0) {
      if (bytes_.size() + zeros_ > kMaxPacketBytes) throw DamagedPerfetto();
      bytes_.append(std::exchange(zeros_, 0), '\0').append(more_, 0, data_size);
    }
    zeros_ += more_.size() - data_size;
    if (!has_ended_ || bytes_.empty() || zeros_ > kMaxZerosInAPacket) return;
    // The zeros are the last packet's own if they make it exactly whole.
    const std::string padded = bytes_ + std::string(zeros_, '\0');
    Field packet;
    if (std::string_view rest = padded; TakeField(rest, packet) && rest.empty()) bytes_ = padded;
  }

  void ReadChunk() {
    ReadBytes();
    std::string_view rest = bytes_;
    for (Field packet; TakeField(rest, packet);) {
      if (packet.number != pf::trace::kPacket) throw DamagedPerfetto();
      ReadPacket(packet.bytes);
    }
    position_ += bytes_.size() - rest.size();
    bytes_.erase(0, bytes_.size() - rest.size());
  }

  void Finish() {
    // A file of version 0.2 has no mark at its end, so a cut shows only in what it leaves undone.
    const bool is_whole =
        bytes_.empty() &&
        (has_kind_ ? is_closed_ : open_slices_ == 0 && zeros_ <= kMaxZerosInAPacket);
    if (!has_preamble_ || (!is_whole && !is_stream_)) file_.FailCutOff();
    // Each event that never ended lasts until the end of the trace.
    const auto end_ns = static_cast<std::int64_t>(latest_ns_);
    for (auto& [id, sequence] : sequences_) {
      while (!sequence.open.empty()) {
        if (Result* const result = EndSlice(sequence, end_ns)) result->finished = false;
      }
    }
    for (const auto& [track, start_ns] : running_) {
      if (!IsInWindow(start_ns, end_ns)) continue;
      const std::string& members = loose_tracks_.at(track).members;
      Result& result = json_.ReadResult(members + R"(,"ph":"X")");
      result.start_ns = start_ns;
      result.end_ns = end_ns;
      result.is_async = absl::StartsWith(members, R"("ph": "b")");
    }
    if (is_whole) return;
    const auto seconds = static_cast<double>(latest_ns_ - std::min(first_ns_, latest_ns_)) / 1e9;
    data_.warnings.emplace_back(absl::StripPrefix(
        file_.ErrorAt(
            position_,
            absl::StrFormat("the stream ends here, %.3f s after its first event. Its program "
                            "was killed or is still running, or the file is cut off",
                            seconds)),
        "keyway: "));
  }

  void ReadPacket(std::string_view packet) {
    std::uint64_t id = 0;
    std::uint64_t time = 0;
    std::string_view event;
    bool has_more = false;
    std::string_view rest = packet;
    for (Field field; TakeField(rest, field);) {
      if (field.number == pf::packet::kTimestamp) {
        time = field.value;
      } else if (field.number == pf::packet::kSequenceId) {
        id = field.value;
      } else if (field.number == pf::packet::kTrackEvent) {
        event = field.bytes;
      } else {
        has_more = true;
      }
    }
    if (sequence_ == nullptr || id != sequence_id_)
      sequence_ = &sequences_.try_emplace(sequence_id_ = id, json_).first->second;
    Sequence& sequence = *sequence_;
    is_closed_ = false;
    sequence.now_ns = time + (id == pf::kLooseSequence ? 0 : sequence.now_ns);
    if (has_more) ReadOtherFields(packet, sequence);
    if (!rest.empty() || sequence.now_ns > kLatestNs || (!event.empty() && !has_preamble_))
      throw DamagedPerfetto();
    latest_ns_ = std::max(latest_ns_, sequence.now_ns);
    if (event.empty()) return;
    first_ns_ = std::min(first_ns_, sequence.now_ns);
    const auto ns = static_cast<std::int64_t>(sequence.now_ns);
    const std::uint64_t type = FindField(event, pf::event::kType).value;
    if (id == pf::kLooseSequence) return ReadLooseEvent(event, type, ns);
    if (type != pf::event::kEnd) return Begin(event, type == pf::event::kBegin, ns, sequence);
    if (sequence.open.empty()) throw DamagedPerfetto();
    EndSlice(sequence, ns);
  }

  [[gnu::noinline]] void ReadOtherFields(std::string_view packet, Sequence& sequence) {
    for (Field field; TakeField(packet, field);) {
      if (field.number == pf::packet::kInternedData) sequence.lane.Intern(field.bytes);
      if (field.number == pf::packet::kChromeEvents) ReadMetadata(field.bytes);
      if (field.number == pf::packet::kSequenceFlags) {
        if (!sequence.open.empty()) throw DamagedPerfetto();
        sequence.lane = PerfettoLane(json_);
      }
      if (field.number == pf::packet::kTrackDescriptor) ReadTrack(field.bytes, sequence);
      if (field.number == pf::packet::kClockSnapshot) {
        const std::string_view clock = FindField(field.bytes, pf::clock::kInSnapshot).bytes;
        sequence.now_ns = FindField(clock, pf::clock::kTimestamp).value;
      }
    }
  }

  void ReadTrack(std::string_view descriptor, Sequence& sequence) {
    const std::uint64_t track = FindField(descriptor, pf::track::kUuid).value;
    const bool is_in_batches = track >= pf::kFirstStreamUuid;
    is_stream_ |= !has_kind_ && is_in_batches;
    if (!std::exchange(has_tracks_, true)) {
      if (is_in_batches) parts_ = wanted_parts_;
      if (parts_ == nullptr) json_.reader.Reserve(20);
      if (parts_ != nullptr && parts_->on_part) data_.results.reserve(2 * parts_->events_in_a_part);
    }
    const std::string_view members = FindField(descriptor, pf::track::kDescription).bytes;
    sequence.lane.Describe(members);
    if (sequence_id_ == 0 && absl::StartsWith(members, "\"ph\""))
      loose_tracks_[track] = {std::string(members)};
  }

  // Whether to keep an event. Every event must come through here once, when its times are known.
  bool IsInWindow(std::int64_t start_ns, std::int64_t end_ns) const {
    if (parts_ == nullptr || !parts_->window) return true;
    parts_->extent.Widen(start_ns, end_ns);
    return parts_->window->Overlaps(start_ns, end_ns);
  }

  void EndPartIfDue() {
    if (parts_ == nullptr || open_slices_ != 0 ||
        data_.results.size() + data_.counters.size() < parts_->events_in_a_part || !parts_->on_part)
      return;
    parts_->on_part(data_);
    json_.reader.events.ClearEvents();
    for (auto& [id, sequence] : sequences_) sequence.lane.ForgetKinds();
    for (auto& [uuid, track] : loose_tracks_) track.counter.reset();
  }

  void Begin(std::string_view event, bool is_slice, std::int64_t ns, Sequence& sequence) {
    EndPartIfDue();
    const std::uint64_t id = sequence.lane.Read(event);
    const Index index = IsInWindow(ns, ns) ? sequence.lane.Add(ns, id) : kNone;
    if (!is_slice) return;
    if (index == kNone && ns < parts_->window->from) {
      sequence.early_events.resize(
          std::max(sequence.early_events.size(), sequence.open.size() + 1));
      sequence.early_events[sequence.open.size()] = event;
    }
    sequence.open.push_back({index, ns, id});
    ++open_slices_;
  }

  // Returns the slice, if it is kept.
  Result* EndSlice(Sequence& sequence, std::int64_t ns) {
    OpenSlice slice = sequence.open.back();
    sequence.open.pop_back();
    --open_slices_;
    if (IsInWindow(slice.start_ns, ns) && slice.index == kNone) {
      sequence.lane.ReadAgain(sequence.early_events[sequence.open.size()]);
      slice.index = sequence.lane.Add(slice.start_ns, slice.external_id);
    }
    if (slice.index == kNone) return nullptr;
    data_.results[slice.index].end_ns = std::max(ns, slice.start_ns);
    return &data_.results[slice.index];
  }

  // Reads a counter's value, or keeps track of a placeholder for a running event. A placeholder
  // that ends is discarded, since the real event has then been written to the trace.
  void ReadLooseEvent(std::string_view event, std::uint64_t type, std::int64_t ns) {
    const auto found = loose_tracks_.find(FindField(event, pf::event::kTrackUuid).value);
    if (found == loose_tracks_.end()) return;
    if (type == pf::event::kBegin) running_[found->first] = ns;
    if (type == pf::event::kEnd) {
      running_.erase(found->first);
      loose_tracks_.erase(found);
    }
    if (type != pf::event::kCounter || !IsInWindow(ns, ns)) return;
    EndPartIfDue();
    LooseTrack& track = found->second;
    const std::size_t count = data_.counters.size();
    track.counter ? data_.counters.push_back(*track.counter)
                  : json_.ReadEvent(track.members + R"(,"args":{"value":0})");
    const auto value = absl::bit_cast<double>(FindField(event, pf::event::kRealCounterValue).value);
    if (data_.counters.size() == count || !std::isfinite(value)) throw DamagedPerfetto();
    data_.counters.back().ns = ns;
    data_.counters.back().value = value;
    track.counter = data_.counters.back();
  }

  void ReadMetadata(std::string_view bundle) {
    const std::string_view metadata = FindField(bundle, pf::chrome_events::kMetadata).bytes;
    const std::string_view name = FindField(metadata, pf::metadata::kName).bytes;
    const std::string_view text = FindField(metadata, pf::metadata::kStringValue).bytes;
    if (name == pf::kPreambleName) ReadPreamble(text);
    if (name == pf::kEndName) is_closed_ = true;
    if (name != pf::kKindName) return;
    has_kind_ = true;
    is_stream_ = text == pf::kStream;
  }

  // A stream may have several preambles, each with the threads and losses that are new.
  void ReadPreamble(std::string_view text) {
    is_stream_ |= std::exchange(has_preamble_, true) && !has_kind_;
    simdjson::dom::object members;
    if (json_.Parse(absl::StrCat(text, "]}")).get(members) != simdjson::SUCCESS)
      throw DamagedPerfetto();
    for (const auto [key, value] : members) {
      if (simdjson::dom::array names; key != "traceEvents") {
        json_.reader.ReadMetadata(key, value);
      } else if (value.get(names) == simdjson::SUCCESS) {
        for (const auto name : names)
          json_.reader.events.Read(name, [] { return std::string_view(); });
      }
    }
  }

  EmbeddedJson json_;
  FileSource& file_;
  ProfileData& data_;
  InParts* const wanted_parts_;
  InParts* parts_ = nullptr;  // The same, once the file is known to have been written in batches.
  std::string bytes_;         // Input that does not yet make a whole packet.
  std::string more_;
  std::uint64_t position_ = pf::kSignature.size();
  std::uint64_t zeros_ = 0;  // How many zeros ReadBytes is holding back.
  support::HashMap<std::uint64_t, Sequence> sequences_;
  Sequence* sequence_ = nullptr;  // That of the latest packet.
  std::uint64_t sequence_id_ = 0;
  support::HashMap<std::uint64_t, LooseTrack> loose_tracks_;  // By uuid.
  // The start of each placeholder that has not ended, by its track's uuid.
  std::map<std::uint64_t, std::int64_t> running_;
  std::uint64_t first_ns_ = UINT64_MAX;
  std::uint64_t latest_ns_ = 0;
  std::int64_t open_slices_ = 0;
  bool has_kind_ = false;  // Whether the file says what it is, and so also marks its end.
  bool is_stream_ = false;
  bool is_closed_ = false;  // Whether the latest packet is that mark.
  bool has_preamble_ = false;
  bool has_tracks_ = false;
  bool has_ended_ = false;
};

}  // namespace

void ReadPerfetto(FileReader& reader, InParts* parts) { PerfettoReader(reader, parts).Read(); }

}  // namespace keyway::profiler::internal
