#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"

namespace keyway::profiler::internal {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::int64_t kFirstDeviceSortIndex = 5'000'000;
// Extra lanes get made-up tids from here on. These are above any system's thread ids, and above the
// ids that the trace reader gives to threads whose tid is text.
constexpr std::int64_t kFirstExtraLaneTid = 1'500'000'000;

void ValidateOptions(const TraceOptions& options) {
  if (options.rank < 0 || options.world_size < 0 ||
      (options.world_size > 0 && options.rank >= options.world_size)) {
    throw Error("keyway: a trace's rank must be from 0 to below its world size.");
  }
  // These keys are reserved. keyway does not write the last two, but in Chrome's format they would
  // make a reader look for other events.
  std::set<std::string> keys;
  for (const char* key :
       {"schemaVersion", "distributedInfo", "deviceProperties", "keyway", "displayTimeUnit",
        "baseTimeNanoseconds", "traceEvents", "systemTraceEvents", "androidProcessDump"}) {
    keys.insert(JsonString(key));
  }
  for (const auto* const metadata : {&options.metadata, &options.json_metadata}) {
    for (const auto& [key, value] : *metadata) {
      if (keys.insert(JsonString(key)).second) continue;
      throw Error(absl::StrCat("keyway: the trace already has the key ", JsonString(key),
                               ". Give this metadata another name."));
    }
  }
}

std::string TrackName(const Track& track) {
  return absl::StrCat(track.is_device ? "stream " : "thread ", track.tid,
                      track.name.empty() ? "" : " (" + track.name + ")");
}

}  // namespace

TracePreamble::TracePreamble(const ProfileData& data, const TraceLayout& layout,
                             const TraceOptions& options)
    : data_(data), layout_(layout), options_(options) {
  ValidateOptions(options);
  has_several_ranks_ = std::any_of(data.tracks.begin(), data.tracks.end(), [&](const Track& track) {
    return track.rank != data.tracks[0].rank;
  });
}

std::string TracePreamble::TopLevel(std::int64_t base_ns) const {
  // HolisticTraceAnalysis finds the rank by searching the file for the first `"rank": `, including
  // the space. So this member must come early, and be spelled exactly so.
  const bool is_given = options_.rank > 0 || options_.world_size > 0;
  std::string distributed;
  JsonMembers(distributed)
      .Add("rank", is_given || data_.tracks.empty() ? options_.rank : data_.tracks[0].rank);
  if (options_.world_size > 0) JsonMembers(distributed).Add("world_size", options_.world_size);
  if (!is_given) JsonMembers(distributed).Splice(JsonMembersOf(data_.job));
  std::string keyway_members;
  JsonMembers(keyway_members)
      .Add("formatVersion", kFormatVersion)
      .AddString("device", data_.device_name)
      .Add("droppedEvents", data_.dropped_events)
      .Add("warnings", JsonStrings(data_.warnings));
  if (data_.with_flops) JsonMembers(keyway_members).Add("withFlops", "true");
  const auto object = [](std::string* out, const Attributes& members) {
    absl::StrAppend(out, "{", JsonMembersOf(members), "}");
  };

  std::string text = "{";
  JsonMembers top(text);
  top.Add("schemaVersion", 1)
      .Add("distributedInfo", "{" + distributed + "}")
      .Add("deviceProperties", "[" + absl::StrJoin(data_.device_properties, ", ", object) + "]")
      .Add("keyway", "{" + keyway_members + "}")
      .Splice(JsonMembersOf(data_.metadata));
  for (const auto& [key, value] : options_.metadata) top.AddWithEscapedKey(key, JsonString(value));
  for (const auto& [key, value] : options_.json_metadata) top.AddWithEscapedKey(key, value);
  top.AddString("displayTimeUnit", "ms")
      .Add("baseTimeNanoseconds", base_ns)
      .Add("traceEvents", "[");
  return text;
}

std::string TracePreamble::Text(std::int64_t base_ns) const {
  return absl::StrCat(TopLevel(base_ns), absl::StripPrefix(Names(), ","));
}

std::string TracePreamble::Names() const {
  std::string text;
  const auto write = [&text](std::string_view name, std::string_view pid, std::int64_t tid,
                             std::string_view key, const absl::AlphaNum& value) {
    absl::StrAppend(&text, ",\n", R"({"ph": "M", "name": ")", name, R"(", "pid": )", pid,
                    R"(, "tid": )", tid, R"(, "ts": 0, "args": {")", key, "\": ", value, "}}");
  };
  std::set<std::string> named;
  for (Index lane = 0; lane < layout_.lanes().size(); ++lane) {
    const Track& track = data_.tracks[layout_.lanes()[lane].track];
    const std::string pid = PidOf(track);
    if (named.insert(pid).second) {
      write("process_name", pid, 0, "name", JsonString(ProcessNameOf(track)));
      write("process_labels", pid, 0, "labels",
            JsonString(track.is_device ? absl::StrCat("GPU ", track.pid) : "CPU"));
      write("process_sort_index", pid, 0, "sort_index",
            track.is_device ? kFirstDeviceSortIndex + (track.pid & 0xFFFF) : track.pid);
    }
    // In JSON, async events use their thread's tid, because viewers lay them out separately. So an
    // async lane takes the thread's name.
    const bool is_async = layout_.lanes()[lane].kind == Lane::Kind::kAsync;
    const std::int64_t tid = TidOf(lane);
    if (!named.insert(absl::StrCat(pid, " ", tid)).second) continue;
    write("thread_name", pid, tid, "name", JsonString(is_async ? TrackName(track) : NameOf(lane)));
    write("thread_sort_index", pid, tid, "sort_index", track.tid);
  }
  return text;
}

std::string TracePreamble::PidOf(const Track& track) const {
  return has_several_ranks_ ? absl::StrCat("\"[rank ", track.rank, "] ", track.pid, "\"")
                            : absl::StrCat(track.pid);
}

std::int64_t TracePreamble::TidOf(Index lane) const {
  const Lane& own = layout_.lanes()[lane];
  return own.kind == Lane::Kind::kMain || own.kind == Lane::Kind::kAsync
             ? data_.tracks[own.track].tid
             : kFirstExtraLaneTid + lane;
}

std::string TracePreamble::PlaceOf(Index lane) const {
  const Track& track = data_.tracks[layout_.lanes()[lane].track];
  return absl::StrCat("\"pid\": ", PidOf(track), ", \"tid\": ", TidOf(lane),
                      TidOf(lane) != track.tid ? absl::StrCat(", \"thread\": ", track.tid) : "");
}

std::string TracePreamble::PlaceOf(const Track& track) const {
  return absl::StrCat("\"pid\": ", PidOf(track), ", \"tid\": ", track.tid);
}

std::string TracePreamble::NameOf(Index lane) const {
  constexpr const char* kEndings[] = {"", ", Python", ", overlapping", ", async"};
  const Lane& own = layout_.lanes()[lane];
  return TrackName(data_.tracks[own.track]) + kEndings[static_cast<int>(own.kind)];
}

std::string TracePreamble::ProcessNameOf(const Track& track) const {
  if (track.is_device) return absl::StrCat("GPU ", track.pid);
  return track.process_name.empty() ? data_.process_name : track.process_name;
}

}  // namespace keyway::profiler::internal
