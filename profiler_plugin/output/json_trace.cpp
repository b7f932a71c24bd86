// WriteJsonTrace.

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/trace_args.h"
#include "keyway/profiler_plugin/output/trace_layout.h"
#include "keyway/profiler_plugin/output/trace_preamble.h"
#include "keyway/profiler_plugin/output/trace_writers.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::int64_t kDayNs = 86'400'000'000'000;

// The sink of TraceArgs.
class JsonArgs {
 public:
  JsonArgs(const ProfileData& data, std::string& out) : data_(data), members_(out) {}

  void Integer(Arg arg, std::int64_t value) { Add(arg, value); }
  void Unsigned(Arg arg, std::uint64_t value) { Add(arg, value); }
  void Flag(Arg arg, bool value) { Add(arg, value ? "true" : "false"); }
  void Derived(Arg arg, double value) { Add(arg, support::FormatDouble(value)); }
  template <class Int>
  void Derived(Arg arg, Int value) {
    Add(arg, value);
  }
  void Shared(SharedArgs args) {
    members_.Splice(cache_.Get(args, [&] {
      std::string text;
      for (const SharedArgs::One& one : args.Expand(data_)) {
        JsonMembers(text).Raw(
            one.key, one.is_json ? std::get<std::string>(one.value.held) : JsonOf(one.value));
      }
      return text;
    }));
  }

 private:
  void Add(Arg arg, const absl::AlphaNum& value) {
    members_.Add(kArgNames[static_cast<int>(arg)], value);
  }

  const ProfileData& data_;
  JsonMembers members_;
  SharedArgsCache cache_;
};

class JsonWriter {
 public:
  JsonWriter(const ProfileData& data, const TraceLayout& layout, const TracePreamble& preamble)
      : data_(data),
        layout_(layout),
        args_(data),
        names_(data.strings.size()),
        has_several_ranks_(preamble.has_several_ranks()) {
    // Midnight: ranks of one job share it, and offsets from it keep nanoseconds even in a double.
    if (base_ns_ > 0) base_ns_ -= base_ns_ % kDayNs;
    for (Index lane = 0; lane < layout.lanes().size(); ++lane)
      places_.push_back(absl::StrCat(", ", preamble.PlaceOf(lane), ", \"ts\": "));
    out_ = preamble.Text(base_ns_);
    out_.reserve(2 * kFlushBytes);
  }

  void Write(OutputFile& file) {
    for (const TraceLayout::Slice& slice : layout_.slices()) {
      WriteSlice(slice);
      if (out_.size() < kFlushBytes) continue;
      file.Write(out_);
      out_.clear();
    }
    file.Write(out_ + "\n]}\n");
  }

 private:
  void WriteSlice(TraceLayout::Slice slice) {
    const Result& result = data_.results[slice.result];
    const std::string_view category = kCategories[CategoryOf(result)];
    std::string& name = names_[result.name];
    if (name.empty()) name = JsonString(data_.strings[result.name]);
    if (result.is_async) {  // As a slice it would overlap others, which viewers refuse.
      const std::string id = absl::StrCat(R"(, "id": )", slice.result + 1);
      Begin("b", category, name, slice.lane, result.start_ns).append(id);
      WriteArgs(result);
      Begin("e", category, name, slice.lane, result.end_ns).append(id).append("}");
      return;
    }
    const bool is_instant = result.kind() == EventKind::kAllocation;
    Begin(is_instant ? "i" : "X", category, name, slice.lane, result.start_ns);
    out_.append(is_instant ? R"(, "s": "t")" : R"(, "dur": )");
    if (!is_instant) WriteMicroseconds(result.duration_ns());
    WriteArgs(result);
    WriteArrowTo(slice);
  }

  void WriteArgs(const Result& result) {
    out_.append(R"(, "args": {)");
    args_.Visit(result, sink_);
    out_.append("}}");
  }

  void WriteArrowTo(TraceLayout::Slice slice) {
    const Result& result = data_.results[slice.result];
    const Index source = layout_.SourceOf(result);
    if (source == kNone) return;
    const TraceLayout::Arrow& first = layout_.ArrowsFrom(source).front();
    const auto* const activity = result.As<DevicePayload>();
    const std::string_view kind = activity != nullptr ? "ac2g" : "fwdbwd";
    // As in Kineto's traces, all the work of one launch shares an arrow's start, and its id is the
    // correlation. Other ids are put above those.
    const bool is_shared = activity != nullptr && activity->launch != kNone;
    const std::uint64_t id =
        is_shared ? result.correlation_id +
                        (has_several_ranks_
                             ? static_cast<std::uint64_t>(data_.tracks[result.track].rank) << 32
                             : 0)
                  : slice.result + 1 + (activity != nullptr ? std::uint64_t{1} << 52 : 0);
    const std::string name = JsonString(kind);
    if (!is_shared || first.to == slice.result) {
      absl::StrAppend(&Begin("s", kind, name, first.from.lane, data_.results[source].start_ns),
                      R"(, "id": )", id, "}");
    }
    absl::StrAppend(&Begin("f", kind, name, slice.lane, result.start_ns), R"(, "id": )", id,
                    R"(, "bp": "e"})");
  }

  // Each lane has been named by an event, so there is always one to follow with a comma.
  std::string& Begin(std::string_view phase, std::string_view category, std::string_view name,
                     Index lane, std::int64_t at_ns) {
    absl::StrAppend(&out_, ",\n{\"ph\": \"", phase, R"(", "cat": ")", category, R"(", "name": )",
                    name, places_[lane]);
    WriteMicroseconds(at_ns - base_ns_);
    return out_;
  }

  // `ns` is not negative.
  void WriteMicroseconds(std::int64_t ns) {
    std::array<char, 24> digits;
    char* end = std::to_chars(digits.data(), digits.data() + 20, ns / 1000).ptr;
    *end++ = '.';
    for (const int place : {100, 10, 1}) *end++ = static_cast<char>('0' + (ns / place % 10));
    out_.append(digits.data(), end - digits.data());
  }

  const ProfileData& data_;
  const TraceLayout& layout_;
  TraceArgs args_;
  std::vector<std::string> names_;  // ProfileData::strings as JSON, once they are needed.
  const bool has_several_ranks_;
  std::int64_t base_ns_ = layout_.start_ns();
  std::vector<std::string> places_;  // For each lane, the text between a name and a time.
  std::string out_;
  JsonArgs sink_{data_, out_};
};

}  // namespace

void WriteJsonTrace(const ProfileData& data, const TraceLayout& layout,
                    const TracePreamble& preamble, OutputFile& file) {
  JsonWriter(data, layout, preamble).Write(file);
}

}  // namespace keyway::profiler::internal
