// ExportChromeTrace. docs/trace-format.md describes what it writes.

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/trace_args.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace internal {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::size_t kFlushBytes = std::size_t{1} << 18;
constexpr std::int64_t kDayNs = 86'400'000'000'000;
constexpr std::int64_t kFirstDeviceSortIndex = 5'000'000;

void Check(const TraceOptions& options) {
  if (options.rank < 0 || options.world_size < 0 ||
      (options.world_size > 0 && options.rank >= options.world_size)) {
    throw Error("keyway: a trace's rank must be from 0 to below its world size.");
  }
  // The last two are the Chrome format's, and would make a reader look for other events.
  std::set<std::string> keys;
  for (const char* key :
       {"schemaVersion", "distributedInfo", "deviceProperties", "keyway", "displayTimeUnit",
        "baseTimeNanoseconds", "traceEvents", "systemTraceEvents", "androidProcessDump"}) {
    keys.insert(JsonString(key));
  }
  for (const auto& [key, value] : options.metadata) {
    if (keys.insert(JsonString(key)).second) continue;
    throw Error(absl::StrCat("keyway: the trace already has the key ", JsonString(key),
                             ". Give this metadata another name."));
  }
}

class TraceWriter {
 public:
  TraceWriter(const ProfileData& data, OutputFile& file) : data_(data), file_(file), args_(data) {
    // Midnight: ranks of one job share it, and offsets from it keep nanoseconds even in a double.
    if (!data.order.empty()) base_ns_ = data.results[data.order[0]].start_ns;
    if (base_ns_ > 0) base_ns_ -= base_ns_ % kDayNs;
    for (const Track& track : data.tracks) {
      places_.push_back(
          absl::StrCat(", \"pid\": ", track.pid, ", \"tid\": ", track.tid, ", \"ts\": "));
    }
    out_.reserve(2 * kFlushBytes);
  }

  void Write(const TraceOptions& options) {
    WriteHeader(options);
    WriteTrackNames();
    // Parents first, so that a reader nests events with equal times as we did.
    std::vector<bool> written(data_.results.size());
    std::vector<Index> pending;
    for (const Index next : data_.order) {
      for (Index i = next; i != kNone && !written[i]; i = data_.results[i].parent) {
        pending.push_back(i);
      }
      for (; !pending.empty(); pending.pop_back()) {
        written[pending.back()] = true;
        WriteEvent(pending.back());
      }
      if (out_.size() < kFlushBytes) continue;
      file_.Write(out_);
      out_.clear();
    }
    file_.Write(out_ + "\n]}\n");
  }

 private:
  void WriteHeader(const TraceOptions& options) {
    // HolisticTraceAnalysis takes the first `"rank": ` in the file, space included.
    std::string distributed;
    JsonMembers(distributed).Add("rank", options.rank);
    if (options.world_size > 0) JsonMembers(distributed).Add("world_size", options.world_size);
    std::string ours;
    JsonMembers(ours)
        .Add("formatVersion", kFormatVersion)
        .AddString("device", data_.device_name)
        .Add("droppedEvents", data_.dropped_events)
        .Add("warnings", JsonStrings(data_.warnings));
    const auto object = [](std::string* out, const Attributes& members) {
      absl::StrAppend(out, "{", JsonMembersOf(members), "}");
    };

    out_ = "{";
    JsonMembers top(out_);
    top.Add("schemaVersion", 1)
        .Add("distributedInfo", "{" + distributed + "}")
        .Add("deviceProperties", "[" + absl::StrJoin(data_.device_properties, ", ", object) + "]")
        .Add("keyway", "{" + ours + "}");
    for (const auto& [key, value] : options.metadata) top.Raw(key, JsonString(value));
    top.AddString("displayTimeUnit", "ms")
        .Add("baseTimeNanoseconds", base_ns_)
        .Add("traceEvents", "[");
  }

  void WriteTrackNames() {
    const auto write = [this](std::string_view name, std::int64_t pid, std::int64_t tid,
                              std::string_view key, const absl::AlphaNum& value) {
      absl::StrAppend(&Next(), R"({"ph": "M", "name": ")", name, R"(", "pid": )", pid,
                      R"(, "tid": )", tid, R"(, "ts": 0, "args": {")", key, "\": ", value, "}}");
    };
    std::set<std::int64_t> named;
    for (const Track& track : data_.tracks) {
      if (named.insert(track.pid).second) {
        const std::string label = track.is_device ? absl::StrCat("GPU ", track.pid) : "CPU";
        write("process_name", track.pid, 0, "name",
              JsonString(track.is_device ? label : data_.process_name));
        write("process_labels", track.pid, 0, "labels", JsonString(label));
        write("process_sort_index", track.pid, 0, "sort_index",
              track.is_device ? kFirstDeviceSortIndex + (track.pid & 0xFFFF) : track.pid);
      }
      write("thread_name", track.pid, track.tid, "name",
            JsonString(absl::StrCat(track.is_device ? "stream " : "thread ", track.tid,
                                    track.name.empty() ? "" : " (" + track.name + ")")));
      write("thread_sort_index", track.pid, track.tid, "sort_index", track.tid);
    }
  }

  void WriteEvent(Index index) {
    const Result& result = data_.results[index];
    const std::string_view category = TraceArgs::Category(result);
    const std::string& name = args_.Quoted(result.name);
    if (result.is_async) {  // As a slice it would overlap others, which viewers refuse.
      const std::string id = absl::StrCat(R"(, "id": )", index + 1);
      Begin("b", category, name, result, result.start_ns).append(id);
      WriteArgs(result);
      Begin("e", category, name, result, result.end_ns).append(id).append("}");
      return;
    }
    const bool is_instant = result.kind() == EventKind::kAllocation;
    Begin(is_instant ? "i" : "X", category, name, result, result.start_ns);
    out_.append(is_instant ? R"(, "s": "t")" : R"(, "dur": )");
    if (!is_instant) WriteMicroseconds(result.duration_ns());
    WriteArgs(result);
    WriteFlowsTo(index);
  }

  void WriteArgs(const Result& result) {
    args_.Write(result, out_.append(R"(, "args": {)"));
    out_.append("}}");
  }

  void WriteFlowsTo(Index index) {
    const Result& result = data_.results[index];
    const auto arrow = [&](std::string_view kind, std::uint64_t id, Index from, bool is_new) {
      const std::string name = JsonString(kind);
      const Result& source = data_.results[from];
      if (is_new) {
        absl::StrAppend(&Begin("s", kind, name, source, source.start_ns), R"(, "id": )", id, "}");
      }
      absl::StrAppend(&Begin("f", kind, name, result, result.start_ns), R"(, "id": )", id,
                      R"(, "bp": "e"})");
    };
    const auto* const activity = result.As<DevicePayload>();
    if (activity != nullptr && activity->launch != kNone) {
      launches_.resize(data_.results.size());
      arrow("ac2g", result.correlation_id, activity->launch, !launches_[activity->launch]);
      launches_[activity->launch] = true;
    } else if (const Index forward = data_.sequences[result.sequence()].forward; forward != kNone) {
      arrow("fwdbwd", index + 1, forward, true);
    }
  }

  std::string& Next() { return out_.append(std::exchange(is_first_, false) ? "\n" : ",\n"); }

  std::string& Begin(std::string_view phase, std::string_view category, std::string_view name,
                     const Result& on, std::int64_t at_ns) {
    absl::StrAppend(&Next(), R"({"ph": ")", phase, R"(", "cat": ")", category, R"(", "name": )",
                    name, places_[on.track]);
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
  OutputFile& file_;
  TraceArgs args_;
  std::int64_t base_ns_ = 0;
  std::vector<std::string> places_;  // For each track, the text between a name and a time.
  std::vector<bool> launches_;       // Those whose arrows have been started.
  std::string out_;
  bool is_first_ = true;
};

}  // namespace
}  // namespace internal

void ExportChromeTrace(const Profile& profile, const std::string& path,
                       const TraceOptions& options) {
  internal::Check(options);
  internal::OutputFile file(path);
  internal::TraceWriter(internal::ProfileData::Of(profile), file).Write(options);
  file.Commit();
}

bool TryExportChromeTrace(const Profile& profile, const std::string& path, std::string* error,
                          const TraceOptions& options) noexcept {
  return support::Try(error, [&] { ExportChromeTrace(profile, path, options); });
}

}  // namespace keyway::profiler
