// Works out what the slices without a Kineto category are: operators, scopes, runtime calls, device
// work or repeats of other slices. The names of a slice's process and thread decide, by the rules
// in producers.cpp.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/analysis/device_work.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/lanes.h"
#include "keyway/profiler_plugin/trace_reader/producers.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

using WorkKind = DeviceTrace::Activity::Kind;

struct Lane {
  LaneRole role;
  Index stream = kNone;  // The device track for the lane's slices, if they are device work.
  Index thread = kNone;  // Otherwise their thread's track.
};

// The number that follows `word` in `text`, ignoring the case of `text`. For example, it is 7 for
// "/gpu:0/stream:7" and "stream:".
std::optional<std::int64_t> NumberAfter(std::string_view text, std::string_view word) {
  const std::size_t found = absl::AsciiStrToLower(text).find(word);
  if (found == std::string::npos) return std::nullopt;
  text.remove_prefix(found + word.size());
  std::int64_t number = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &number))
    return std::nullopt;
  return number;
}

std::optional<std::int64_t> NumberAtEnd(std::string_view text) {
  return NumberAfter(text.substr(text.find_last_not_of("0123456789") + 1), "");
}

// `host` is the process that has all threads, if the producer splits them. It is set on first use.
Lane LaneOf(FileEvents& file, Index index, bool names_a_stream, bool has_device_work,
            const Lanes::Process*& host) {
  const Track track = file.data.tracks[index];
  const Lanes::Process& process = file.lanes.ProcessOf(index);
  LaneRole role = LaneRole::kScopes;
  if (file.producer != nullptr) {
    role = file.producer->RoleOf(process.name, track.name);
  } else if (file.has_kineto_categories && (names_a_stream || IsDeviceLabel(process.labels))) {
    // This is a vendor-specific category on a device's lane. If the file also has standard kernels
    // or copies, these slices only repeat them. Otherwise they are the device's work.
    role = has_device_work ? LaneRole::kRepeats : LaneRole::kDeviceRanges;
    if (file.data.device_name.empty() && IsDeviceLabel(process.labels))
      file.data.device_name = process.labels.substr(0, process.labels.find(' '));
  }
  const bool splits_threads = file.producer != nullptr && file.producer->splits_threads;
  const std::int64_t tid = splits_threads ? NumberAtEnd(track.name).value_or(track.tid) : track.tid;
  if (role != LaneRole::kDeviceWork && role != LaneRole::kCopies &&
      role != LaneRole::kDeviceRanges) {
    if (!splits_threads || role == LaneRole::kRepeats) return {role, kNone, index};
    if (host == nullptr) host = &process;
    return {role, kNone, file.lanes.ThreadOf(*host, tid)};
  }
  std::int64_t device =
      NumberAfter(process.name, "pu:")
          .value_or(
              NumberAfter(process.labels, " ").value_or(NumberAtEnd(process.name).value_or(0)));
  if (file.producer != nullptr && file.producer->name_of_ranges != nullptr) device = tid;
  return {role, file.lanes.Stream(track.rank, device,
                                  NumberAfter(process.name, "stream:").value_or(tid))};
}

// Returns pairs of a launching slice and the device work that it launched. Each end of a flow
// belongs to the slice that starts at the same time on the same track. If several do, one with the
// flow's name is preferred, and then the shortest.
std::vector<std::pair<Index, Index>> FollowFlows(const FileEvents& file) {
  if (file.flow_ends.empty()) return {};
  const auto& results = file.data.results;
  std::multimap<std::pair<Index, std::int64_t>, Index> by_start;
  for (Index index = file.first; index < results.size(); ++index) {
    if (results[index].can_own() && !results[index].is_python_frame)
      by_start.emplace(std::pair(results[index].track, results[index].start_ns), index);
  }
  std::map<Id, std::pair<Index, Index>> flows;
  for (const FileEvents::FlowEnd& end : file.flow_ends) {
    const auto misfit = [&](const auto& entry) {
      return std::pair(results[entry.second].name != end.name, results[entry.second].duration_ns());
    };
    const auto [from, to] = by_start.equal_range({end.track, end.ns});
    const auto best = std::min_element(
        from, to, [&](const auto& a, const auto& b) { return misfit(a) < misfit(b); });
    auto& flow = flows.try_emplace(end.flow, kNone, kNone).first->second;
    if (best != to) (end.is_start ? flow.first : flow.second) = best->second;
  }
  std::vector<std::pair<Index, Index>> links;
  for (const auto& [id, flow] : flows) {
    if (flow.first != kNone && flow.second != kNone) links.push_back(flow);
  }
  return links;
}

std::set<const Lanes::Process*> ProcessesWithKinetoEvents(const FileEvents& file) {
  std::vector<std::int64_t> count_by_track(file.data.tracks.size());
  for (Index index = file.first; index < file.data.results.size(); ++index)
    ++count_by_track[file.data.results[index].track];
  for (const FileEvents::Foreign& slice : file.foreign)
    --count_by_track[file.data.results[slice.result].track];
  std::set<const Lanes::Process*> processes;
  for (Index track = 0; track < count_by_track.size(); ++track) {
    if (count_by_track[track] > 0 && !file.data.tracks[track].is_device)
      processes.insert(&file.lanes.ProcessOf(track));
  }
  return processes;
}

// Flattens nested device ranges, so that no time is counted twice. It adds a result for each
// stretch of time in which one of the ranges is the innermost.
void AddInnermostParts(FileEvents& file, std::vector<Index> ranges) {
  ProfileData& data = file.data;
  const char* const name = file.producer != nullptr ? file.producer->name_of_ranges : nullptr;
  SortByStart(data, absl::MakeSpan(ranges));
  AttributeSelfTime(data, ranges, [&](Index range, std::int64_t start_ns, std::int64_t end_ns) {
    Result part = data.results[range];
    part.start_ns = start_ns;
    part.end_ns = end_ns;
    if (name != nullptr) part.name = data.strings.Add(name);
    file.any_work.push_back(data.IndexOf(data.results.emplace_back(part)));
  });
}

// Gives each foreign slice the kind and the track that its lane calls for.
void ConvertForeign(FileEvents& file, std::vector<bool>& is_dropped) {
  ProfileData& data = file.data;
  if (file.producer != nullptr) data.device_name = file.producer->device;
  file.may_lack_launches |= file.producer != nullptr;

  const bool has_device_work =
      std::any_of(data.results.begin() + file.first, data.results.end(),
                  [](const Result& result) { return result.As<DevicePayload>() != nullptr; });
  const std::vector<std::pair<Index, Index>> launches = FollowFlows(file);
  const std::set<const Lanes::Process*> kineto_processes = ProcessesWithKinetoEvents(file);
  const auto has_kineto_events = [&](Index track) {
    return kineto_processes.count(&file.lanes.ProcessOf(track)) > 0;
  };
  support::HashMap<Index, Lane> lanes;
  std::vector<Index> ranges;
  const Lanes::Process* host = nullptr;
  for (const auto& [index, correlation_id, names_a_stream, attributes] : file.foreign) {
    Result& result = data.results[index];
    if (lanes.count(result.track) == 0)
      lanes[result.track] = LaneOf(file, result.track, names_a_stream, has_device_work, host);
    const Lane lane = lanes[result.track];
    if (lane.thread != kNone) result.track = lane.thread;
    const bool is_linked =
        correlation_id != 0 &&
        (file.producer != nullptr ? file.producer->has_correlation_ids : lane.stream != kNone);
    if (is_linked) result.correlation_id = correlation_id;
    if (lane.role == LaneRole::kRepeats || (result.is_async && lane.stream != kNone)) {
      is_dropped[index] = true;
      file.LeaveOut("slices in lanes that repeat others");
    } else if (lane.stream != kNone) {
      result.Set(DevicePayload{lane.role == LaneRole::kCopies ? WorkKind::kCopy : WorkKind::kKernel,
                               attributes});
      result.track = lane.stream;
      is_dropped[index] = lane.role == LaneRole::kDeviceRanges;
      (is_dropped[index] ? ranges : file.any_work).push_back(index);
    } else if (is_linked || lane.role == LaneRole::kCalls) {
      result.Set(RuntimePayload{});
    } else if (lane.role == LaneRole::kOperators) {
      result.Set(OperatorPayload{});
    } else if (file.producer == nullptr && !result.is_async && !has_kineto_events(result.track)) {
      ++file.unexplained_slices;
    }
  }
  for (const auto& [owner, work] : launches) {
    if (data.results[work].As<DevicePayload>() == nullptr || !data.results[owner].can_own())
      continue;
    data.results[work].parent = owner;
    // An export refers to the owner by its correlation id, so give the owner one that is too large
    // to clash with a producer's ids.
    data.results[owner].correlation_id = (std::uint64_t{1} << 40) + owner;
  }
  AddInnermostParts(file, std::move(ranges));
}

void SortAnyWork(FileEvents& file, std::vector<bool>& is_dropped) {
  WorkSorter sorter(file.data);
  for (const Index index : file.any_work) {
    Result& result = file.data.results[index];
    const Work work = sorter.Of(result);
    if (work == Work::kCopy) result.As<DevicePayload>()->kind = WorkKind::kCopy;
    if (work == Work::kMemset) result.As<DevicePayload>()->kind = WorkKind::kMemset;
    if (work != Work::kWait) continue;
    is_dropped[index] = true;
    file.LeaveOut("waits on a device");
  }
}

// MTIA shows each device's queue with the category of the host's calls.
void DropDeviceQueues(const FileEvents& file, std::vector<bool>& is_dropped) {
  const ProfileData& data = file.data;
  support::HashMap<Index, bool> is_queue;
  for (Index index = file.first; index < data.results.size(); ++index) {
    if (data.results[index].kind() != EventKind::kRuntimeCall) continue;
    const auto [lane, is_new] = is_queue.try_emplace(data.results[index].track);
    if (is_new) {
      lane->second = IsDeviceQueue(data.tracks[lane->first].name) &&
                     IsDeviceLabel(file.lanes.ProcessOf(lane->first).labels);
    }
    if (!lane->second) continue;
    is_dropped[index] = true;
    file.LeaveOut("slices in a device's queue");
  }
}

}  // namespace

void ApplyLaneRoles(FileEvents& file) {
  std::vector<std::string> process_names;
  for (const auto& [id, process] : file.lanes.processes()) process_names.push_back(process.name);
  file.producer = FindProducer(process_names);
  std::vector<bool> is_dropped(file.data.results.size());
  DropDeviceQueues(file, is_dropped);
  if (!file.foreign.empty()) ConvertForeign(file, is_dropped);
  is_dropped.resize(file.data.results.size());
  SortAnyWork(file, is_dropped);
  if (std::find(is_dropped.begin() + file.first, is_dropped.end(), true) != is_dropped.end())
    KeepResults(file.data, file.first, [&](Index index) { return !is_dropped[index]; });
}

}  // namespace keyway::profiler::internal
