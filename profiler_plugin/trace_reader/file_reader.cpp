#include "keyway/profiler_plugin/trace_reader/file_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/other_formats.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

using simdjson::SUCCESS;
using simdjson::dom::element;

// Pages that are never touched take no physical memory, whereas growing the vector would briefly
// hold two copies of it. Under a limit on addresses, the events may fit although this does not.
void FileReader::Reserve(std::size_t event_bytes) {
  if (!data_.results.empty()) return;
  support::Try(nullptr, [&] {
    data_.results.reserve(std::min<std::size_t>(source.file_size() / event_bytes, 1 << 25));
  });
}

void FileReader::ReadMetadata(std::string_view key, element value) {
  constexpr std::int64_t kMaxBaseNs = 3'000'000'000'000'000'000;
  simdjson::dom::array list;
  if (key == "baseTimeNanoseconds") {
    base_ns_ = std::clamp<std::int64_t>(IntegerOf(value).value_or(0), 0, kMaxBaseNs);
  } else if (key == "distributedInfo" && value.is_object()) {
    data_.job.clear();
    const simdjson::dom::object job = value.get_object().value_unsafe();
    for (const auto [name, member] : job) {
      if (name != "rank") data_.job.push_back({std::string(name), ValueOf(member)});
      const std::int64_t number = IntegerOf(member).value_or(-1);
      if (name == "rank" && number >= 0 && number <= INT32_MAX) rank_ = static_cast<int>(number);
    }
  } else if (key == "deviceProperties") {
    if (!data_.device_properties.empty() || value.get(list) != SUCCESS) return;
    for (const element device : list) {
      if (!device.is_object()) continue;
      data_.device_properties.push_back(AttributesOf(device.get_object().value_unsafe()));
    }
  } else if (key == "keyway") {
    file.is_keyways = true;
    std::uint64_t dropped = 0;
    std::string_view text;
    if (value["droppedEvents"].get(dropped) == SUCCESS) data_.dropped_events += dropped;
    if (value["device"].get(text) == SUCCESS && !text.empty()) data_.device_name = text;
    data_.with_flops |= value["withFlops"].is_bool();
    if (value["warnings"].get(list) != SUCCESS) return;
    for (const element warning : list) {
      if (warning.get(text) == SUCCESS) data_.warnings.emplace_back(text);
    }
  } else if (key == "with_flops") {
    with_flops_ = IntegerOf(value).value_or(0) != 0;
  } else if ((file.left_out != nullptr || key == kAccountKey) && key != "schemaVersion" &&
             key != "displayTimeUnit" && key != kRunKey && key != kSnapshotKey) {
    if (file.first > 0) return file.LeaveOut("top-level keys of files after the first");
    // A stream repeats its top-level keys.
    const auto is_same = [key](const Attribute& known) { return known.key == key; };
    if (file.is_keyways && std::any_of(data_.metadata.begin(), data_.metadata.end(), is_same))
      return;
    data_.metadata.push_back({std::string(key), ValueOf(value)});
  }
}

std::size_t FileReader::Finish(int default_rank) {
  const std::string name = source.name();
  const std::uint64_t without_flops = with_flops_ ? events.CountFlops() : 0;
  data_.with_flops |= with_flops_;
  events.Finish();
  ApplyLaneRoles(file);
  file.lanes.Finish(rank_.value_or(default_rank));
  std::uint64_t sum = 0;
  for (Index i = file.first; i < data_.results.size(); ++i) {
    sum += static_cast<std::uint64_t>(data_.results[i].start_ns += base_ns_) * 31;
    sum += static_cast<std::uint64_t>(data_.results[i].end_ns += base_ns_) *
           data_.strings[data_.results[i].name].size();
  }
  for (std::size_t i = first_counter_; i < data_.counters.size(); ++i)
    data_.counters[i].ns += base_ns_;
  const LinkAmbiguities links = Link(data_, file.first, true);
  data_.has_overlaps |= links.overlaps > 0;
  LinkSequences(data_, file.first);
  if (source.options().with_details) AddPythonStacks(data_, file.first);

  // A file that keyway wrote already lists its warnings, which ReadMetadata has copied.
  std::vector<std::string> doubts =
      file.is_keyways ? std::vector<std::string>() : FindDoubts(file, links);
  if (without_flops > 0 && !file.is_keyways)
    doubts.push_back(absl::StrCat(without_flops, " operator(s) lack the inputs for their FLOPs."));
  if (damage) doubts.push_back(*damage);
  if (events.malformed_count() > 0) {
    doubts.push_back(absl::StrCat("Skipped for lack of a phase, a time or a beginning: ",
                                  events.malformed_count(), " event(s)."));
  }
  if (!doubts.empty())
    data_.warnings.push_back(absl::StrCat(name, ": ", absl::StrJoin(doubts, " ")));
  // Files without events would all have one hash, and be reported as duplicates although nothing
  // is counted twice. So their names are hashed instead.
  return data_.results.size() == file.first
             ? absl::HashOf(name)
             : absl::HashOf(sum, data_.results.size() - file.first, rank_.value_or(0));
}

std::size_t ReadTraceFile(FileSource& source, int rank, ProfileData& data, LeftOut* left_out,
                          InParts* parts) {
  FileReader reader(source, data, left_out);
  if (source.TakePrefix(perfetto::kSignature)) {
    ReadPerfetto(reader, source.file_size() != 0 ? parts : nullptr);
    return reader.Finish(rank);
  }
  try {
    ReadJson(reader);
  } catch (const Error&) {
    // A file that is too short for the signature may be one of keyway's own that was cut off.
    const std::string_view advice = AdviceForFormat(source.name());
    if (advice.empty() || (source.file_size() < perfetto::kSignature.size() &&
                           absl::EndsWith(source.name(), ".pftrace")))
      throw;
    throw Error(absl::StrCat("keyway: ", support::Printable(source.name()), ": ", advice, "."));
  }
  return reader.Finish(rank);
}

}  // namespace keyway::profiler::internal
