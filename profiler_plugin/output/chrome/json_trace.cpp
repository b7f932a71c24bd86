// Writes a profile as Kineto's Chrome trace JSON. docs/trace-format.md describes the format.

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/files/byte_buffer.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::int64_t kDayNs = 86'400'000'000'000;

template <class Integer>
[[gnu::always_inline]] inline void AppendInteger(Integer value, ByteBuffer& out) {
  constexpr std::size_t kMaxDigits = 20;
  char* const at = out.Room(kMaxDigits);
  out.Advance(std::to_chars(at, at + kMaxDigits, value).ptr);
}

// A sink for TraceArgs that writes JSON members. Each member is followed by ", ", and WriteArgs
// removes the last of those separators.
class JsonArgs {
 public:
  JsonArgs(const ProfileData& data, ByteBuffer& out) : data_(data), out_(out) {}

  void Integer(Arg arg, std::int64_t value) { Add(arg, value); }
  void Unsigned(Arg arg, std::uint64_t value) { Add(arg, value); }
  void Flag(Arg arg, bool value) { AddText(arg, value ? "true" : "false"); }
  void Derived(Arg arg, double value) { AddText(arg, support::FormatDouble(value)); }
  template <class Int>
  void Derived(Arg arg, Int value) {
    Add(arg, value);
  }
  void Shared(SharedArgs args) {
    out_.Append(cache_.Get(args, [&] {
      std::string text;
      for (const SharedArgs::Argument& one : args.Expand(data_)) {
        JsonMembers(text).AddWithEscapedKey(
            one.key, one.is_json ? std::get<std::string>(one.value.held) : JsonOf(one.value));
      }
      return text.empty() ? text : text + ", ";
    }));
  }
  void Argument(Id name, ArgumentTable::Value value) {
    std::string& key = argument_keys_[name];
    if (key.empty()) key = JsonString(absl::StrCat(kScopeArgumentPrefix, data_.strings[name]));
    const auto json = [this](auto held) {
      if constexpr (std::is_same_v<decltype(held), Id>) {
        return JsonString(data_.strings[held]);
      } else {
        return JsonOf({held});
      }
    };
    out_.Append(key, ": ", std::visit(json, value), ", ");
  }

 private:
  template <class Int>
  [[gnu::always_inline]] void Add(Arg arg, Int value) {
    out_.Append("\"", kArgNames[static_cast<int>(arg)], "\": ");
    AppendInteger(value, out_);
    out_.Append(", ");
  }
  void AddText(Arg arg, std::string_view json) {
    out_.Append("\"", kArgNames[static_cast<int>(arg)], "\": ", json, ", ");
  }

  const ProfileData& data_;
  ByteBuffer& out_;
  SharedArgsCache cache_;
  support::HashMap<Id, std::string> argument_keys_;  // As JSON, by the ids of their names.
};

}  // namespace

class JsonWriter {
 public:
  JsonWriter(const ProfileData& data, JsonTrace& trace)
      : data_(data), trace_(trace), names_(data.strings.size()) {
    // Times are written relative to the last midnight UTC. The ranks of a job then share a base,
    // and the offsets are small enough to keep nanosecond precision in a double.
    if (base_ns_ > 0) base_ns_ -= base_ns_ % kDayNs;
    for (Index lane = 0; lane < layout_.lanes().size(); ++lane)
      places_.push_back(absl::StrCat(", ", preamble_.PlaceOf(lane), ", \"ts\": "));
  }

  void Write(bool is_last) {
    OutputFile& file = trace_.file_;
    const std::string names = piece_ == 0 ? preamble_.Text(base_ns_) : preamble_.Names();
    out_.Append(trace_.has_events_ ? names : absl::StripPrefix(names, ","));
    trace_.has_events_ |= !layout_.lanes().empty();
    const auto flush_if_full = [&] {
      if (out_.size() < kFlushBytes) return;
      file.Write(out_.bytes());
      out_.Clear();
    };
    for (const TraceLayout::Slice& slice : layout_.slices()) {
      if (is_last || data_.results[slice.result].finished) WriteSlice(slice);
      flush_if_full();
    }
    for (const CounterValue& counter : data_.counters) {
      WriteCounter(counter, !std::exchange(trace_.has_events_, true));
      flush_if_full();
    }
    file.Write(out_.bytes());
  }

 private:
  const std::string& NameOf(Id name) {
    if (names_[name].empty()) names_[name] = JsonString(data_.strings[name]);
    return names_[name];
  }

  [[gnu::flatten]] void WriteSlice(TraceLayout::Slice slice) {
    const Result& result = data_.results[slice.result];
    const std::string_view category = kCategories[CategoryOf(result)];
    const std::string& name = NameOf(result.name);
    // An async event is written as a begin and an end. As a complete ("X") slice it would overlap
    // others without nesting, which viewers reject.
    if (result.is_async) {
      const std::string id = absl::StrCat(R"(, "id": )", (piece_ << 33) + slice.result + 1);
      Begin("b", category, name, slice.lane, result.start_ns);
      out_.Append(id);
      WriteArgs(result);
      Begin("e", category, name, slice.lane, result.end_ns);
      out_.Append(id, "}");
      return;
    }
    if (result.kind() == EventKind::kAllocation) {
      Begin("i", category, name, slice.lane, result.start_ns);
      out_.Append(R"(, "s": "t")");
    } else {
      Begin("X", category, name, slice.lane, result.start_ns);
      out_.Append(R"(, "dur": )");
      WriteMicroseconds(result.duration_ns());
    }
    WriteArgs(result);
    layout_.ForEachArrowTo(slice.result,
                           [&](const TraceLayout::Arrow& arrow) { WriteArrow(arrow, slice.lane); });
  }

  void WriteArgs(const Result& result) {
    out_.Append(R"(, "args": {)");
    const std::size_t first = out_.size();
    args_.Visit(result, sink_);
    // Remove the ", " after the last member.
    if (out_.size() > first) out_.Advance(out_.Room(0) - 2);
    out_.Append("}}");
  }

  [[gnu::noinline]] void WriteArrow(const TraceLayout::Arrow& arrow, Index to_lane) {
    const Result& result = data_.results[arrow.to];
    const TraceLayout::Arrow& first = layout_.ArrowsFrom(arrow.from.result).front();
    // The JSON format cannot start an arrow at an async event. A viewer would attach the arrow to
    // whichever slice is open at that time.
    if (arrow.is_adoption && data_.results[arrow.from.result].is_async) return;
    const auto* const activity = result.As<DevicePayload>();
    const std::string_view kind = activity != nullptr ? "ac2g"
                                  : arrow.is_adoption ? kHandOverCategory
                                                      : "fwdbwd";
    // As in Kineto's traces, all the work of one launch shares a single arrow start, whose id is
    // the correlation id. Arrows to work without a launch have the same category, so their ids are
    // moved above the range of correlation ids.
    const bool is_shared = activity != nullptr && activity->launch != kNone;
    const std::uint64_t rank = preamble_.has_several_ranks() ? data_.tracks[result.track].rank : 0;
    const std::string id = absl::StrCat(
        R"(, "id": )", is_shared ? result.correlation_id + (rank << 32)
                                 : (piece_ << 33) + arrow.id() +
                                       (activity != nullptr ? std::uint64_t{1} << 52 : 0));
    const std::string name = JsonString(kind);
    if (!is_shared || first.to == arrow.to) {
      Begin("s", kind, name, first.from.lane, data_.results[arrow.from.result].start_ns);
      out_.Append(id, "}");
    }
    Begin("f", kind, name, to_lane, result.start_ns);
    out_.Append(id, R"(, "bp": "e"})");
  }

  void WriteCounter(const CounterValue& counter, bool is_first_event) {
    out_.Append(is_first_event ? "\n" : ",\n", R"({"ph": "C", "cat": ")", kCounterCategory,
                R"(", "name": )", NameOf(counter.name), ", ",
                preamble_.PlaceOf(data_.tracks[counter.track]), R"(, "ts": )");
    WriteMicroseconds(counter.ns - base_ns_);
    out_.Append(R"(, "args": {"value": )", support::FormatDouble(counter.value), "}}");
  }

  // Writes an event up to and including its time. The leading comma is always right, because the
  // preamble has already written a metadata event that names the lane.
  [[gnu::always_inline]] void Begin(std::string_view phase, std::string_view category,
                                    std::string_view name, Index lane, std::int64_t at_ns) {
    out_.Append(",\n{\"ph\": \"", phase, R"(", "cat": ")", category, R"(", "name": )", name,
                places_[lane]);
    WriteMicroseconds(at_ns - base_ns_);
  }

  // Writes `ns` as microseconds with three decimals. The caller must not pass a negative time.
  void WriteMicroseconds(std::uint64_t ns) {
    // Consecutive times usually fall in the same millisecond, so those digits are cached.
    const std::uint64_t ms = ns / 1'000'000;
    if (ms == 0) {
      AppendInteger(static_cast<unsigned>(ns / 1000), out_);
    } else {
      if (std::exchange(latest_ms_, ms) != ms) latest_ms_text_ = absl::StrCat(ms);
      out_.Append(latest_ms_text_);
      WriteThreeDigits(ns / 1000 % 1000);
    }
    out_.Append(".");
    WriteThreeDigits(ns % 1000);
  }

  void WriteThreeDigits(std::uint64_t number) {
    char* const at = out_.Room(3);
    at[0] = static_cast<char>('0' + (number / 100));
    at[1] = static_cast<char>('0' + (number / 10 % 10));
    at[2] = static_cast<char>('0' + (number % 10));
    out_.Advance(at + 3);
  }

  const ProfileData& data_;
  JsonTrace& trace_;
  const std::uint64_t piece_ = trace_.piece_count_++;
  const TraceLayout layout_{data_};
  const TracePreamble preamble_{data_, layout_, trace_.options_};
  TraceArgs args_{data_, trace_.allocated_};
  std::vector<std::string> names_;  // ProfileData::strings as JSON, each escaped on first use.
  std::int64_t base_ns_ = trace_.first_ns_.value_or(layout_.start_ns());
  std::vector<std::string> places_;  // For each lane, the text between a name and a time.
  std::uint64_t latest_ms_ = 0;
  std::string latest_ms_text_;
  ByteBuffer out_;
  JsonArgs sink_{data_, out_};
};

void JsonTrace::Write(const ProfileData& data, bool is_last) {
  JsonWriter(data, *this).Write(is_last);
}

}  // namespace keyway::profiler::internal
