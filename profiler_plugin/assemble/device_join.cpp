#include "keyway/profiler_plugin/assemble/device_join.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/assemble/decoder.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

Attributes ToAttributes(const DeviceTrace::Attributes& given) {
  const auto convert = [](const auto& value) -> AttributeValue {
    if constexpr (std::is_same_v<decltype(value), const std::vector<std::int64_t>&>) {
      AttributeValue::List list;
      for (const std::int64_t number : value) list.emplace_back().held = number;
      return {std::move(list)};
    } else {
      return {value};
    }
  };
  Attributes attributes;
  for (const auto& [key, value] : given) attributes.push_back({key, std::visit(convert, value)});
  return attributes;
}

// Builds results from a trace's records.
class DeviceResults {
 public:
  DeviceResults(const DeviceTrace& trace, const TickConverter& clock, ProfileData& data)
      : clock_(clock), data_(data) {
    for (const std::string& name : trace.names) names_.push_back(data.strings.Add(name));
    for (const auto& set : trace.attributes) {
      attributes_.push_back(data.attributes.Add(ToAttributes(set)));
    }
    for (Index i = 0; i < data.tracks.size(); ++i) tracks_[{kHostTrack, data.tracks[i].tid}] = i;
    if (trace.calls.empty()) return;
    has_async_events_.resize(data.tracks.size());
    for (const Result& result : data.results) {
      if (result.is_async) has_async_events_[result.track] = true;
    }
  }

  void Add(const DeviceTrace::Call& call, Index owner) {
    Result* const result = AddCommon(call, kHostTrack, call.thread_id);
    if (result == nullptr) return;
    result->Set(RuntimePayload{call.is_driver, attributes_[call.attributes]});
    if (owner != kNone) PlaceUnder(owner, *result);
  }

  void Add(const DeviceTrace::Activity& activity) {
    if (Result* const result = AddCommon(activity, std::max(activity.device, 0), activity.stream)) {
      result->Set(DevicePayload{activity.kind, attributes_[activity.attributes], activity.bytes});
    }
  }

 private:
  // Takes the place of the device number in the key of a host thread's track.
  static constexpr int kHostTrack = -1;

  template <class Record>
  Result* AddCommon(const Record& record, int device, std::int64_t tid) {
    if (record.start_ns <= 0 || record.end_ns < record.start_ns || record.name >= names_.size() ||
        record.attributes >= attributes_.size()) {
      ++data_.dropped_events;
      return nullptr;
    }
    const auto [track, is_new] = tracks_.emplace(std::pair(device, tid), data_.tracks.size());
    const bool is_device = device != kHostTrack;
    if (is_new) data_.tracks.push_back({is_device ? device : getpid(), tid, is_device, ""});
    Result& result = data_.results.emplace_back();
    result.start_ns = clock_.MonotonicToUnixNs(record.start_ns);
    result.end_ns = clock_.MonotonicToUnixNs(record.end_ns);
    result.correlation_id = record.correlation_id;
    result.name = names_[record.name];
    result.track = track->second;
    return &result;
  }

  // Makes `call` a child of the event at `index`, which its external id named.
  //
  // The tracer keeps a stack of ids for each thread, and only an async event can leave a stale id
  // on top of it. So the id is checked against the call's time only on a thread that has async
  // events. A call that fails the check gets no parent here, and Link later places it by its time.
  void PlaceUnder(Index index, Result& call) const {
    const Result& owner = data_.results[index];
    const bool is_outside = call.start_ns < owner.start_ns || call.start_ns > owner.end_ns;
    if (owner.is_async || (has_async_events_[owner.track] && is_outside)) return;
    call.parent = index;
    call.track = owner.track;
    call.start_ns = std::clamp(call.start_ns, owner.start_ns, owner.end_ns);
    call.end_ns = std::clamp(call.end_ns, owner.start_ns, owner.end_ns);
  }

  const TickConverter& clock_;
  ProfileData& data_;
  std::vector<bool> has_async_events_;  // By track.
  // The profile's ids for DeviceTrace::names and DeviceTrace::attributes.
  std::vector<Id> names_;
  std::vector<Id> attributes_;
  support::HashMap<std::pair<int, std::int64_t>, Index> tracks_;  // By device and stream or thread.
};

}  // namespace

void AddDeviceTrace(const DeviceTrace& trace, const ClockSample& first, const ClockSample& last,
                    const TokenIndices& owners, ProfileData& data) {
  const std::uint64_t dropped_before = data.dropped_events;
  data.dropped_events += trace.dropped_records;
  data.warnings.insert(data.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  for (const auto& device : trace.device_properties) {
    data.device_properties.push_back(ToAttributes(device));
  }
  const TickConverter clock(first, last);
  DeviceResults results(trace, clock, data);
  // Records from before the recording's start belong to a warm-up step, and are left out. Device
  // work is kept or left out together with the call that launched it, whenever the work itself ran.
  const auto is_early = [&first](const auto& record) {
    return record.start_ns > 0 && record.start_ns < first.monotonic_ns;
  };
  support::HashMap<std::uint64_t, bool> is_launched_early;
  for (const DeviceTrace::Call& call : trace.calls) {
    const auto found = owners.find(call.external_id);
    const Index owner = found != owners.end() ? found->second : kNone;
    const bool is_left_out = owner == kNone && is_early(call);
    if (call.correlation_id != 0) is_launched_early[call.correlation_id] = is_left_out;
    if (!is_left_out) results.Add(call, owner);
  }
  for (const DeviceTrace::Activity& activity : trace.activities) {
    const auto launch = is_launched_early.find(activity.correlation_id);
    if (!(launch != is_launched_early.end() ? launch->second : is_early(activity)))
      results.Add(activity);
  }
  if (!trace.calls.empty() || !trace.activities.empty()) Link(data, 0, false);
  if (data.dropped_events == dropped_before) return;
  data.warnings.push_back(absl::StrCat(data.dropped_events - dropped_before,
                                       " device record(s) were dropped: they came without valid "
                                       "times, or past the tracer's limits."));
}

}  // namespace keyway::profiler::internal
