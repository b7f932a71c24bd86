#include "keyway/profiler_plugin/assemble/device_join.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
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

template <class Record>
bool IsValid(const Record& record, const DeviceTrace& trace) {
  return record.start_ns > 0 && record.end_ns >= record.start_ns &&
         record.name < trace.names.size() && record.attributes < trace.attributes.size();
}

// Records from before the recording's start belong to a warm-up step, and are left out. Device work
// is kept or left out together with the call that launched it, whenever the work itself ran. This
// visits the rest.
template <class Visit>
void ForEachSince(const ClockSample& first, const DeviceTrace& trace, const TokenIndices& owners,
                  Visit visit) {
  const auto is_early = [&first](const auto& record) {
    return record.start_ns > 0 && record.start_ns < first.monotonic_ns;
  };
  support::HashMap<std::uint64_t, bool> is_launched_early;
  for (const DeviceTrace::Call& call : trace.calls) {
    const auto owner = owners.find(call.external_id);
    const bool is_left_out = is_early(call) && (owner == owners.end() || owner->second == kNone);
    if (call.correlation_id != 0) is_launched_early[call.correlation_id] = is_left_out;
    if (!is_left_out) visit(call);
  }
  for (const DeviceTrace::Activity& activity : trace.activities) {
    const auto launch = is_launched_early.find(activity.correlation_id);
    if (!(launch != is_launched_early.end() ? launch->second : is_early(activity))) visit(activity);
  }
}

// Builds results from a trace's valid records.
class DeviceResults {
 public:
  DeviceResults(const DeviceTrace& trace, const TokenIndices& owners, Index first,
                Decoding& decoding)
      : owners_(owners),
        decoding_(decoding),
        data_(decoding.data),
        has_async_events_(data_.tracks.size()) {
    for (const std::string& name : trace.names) names_.push_back(data_.strings.Add(name));
    for (const auto& set : trace.attributes)
      attributes_.push_back(data_.attributes.Add(ToAttributes(set)));
    for (Index i = 0; i < data_.tracks.size(); ++i) {
      if (data_.tracks[i].is_device) streams_[{data_.tracks[i].pid, data_.tracks[i].tid}] = i;
    }
    for (Index i = first; i < data_.results.size(); ++i) {
      if (data_.results[i].is_async) has_async_events_[data_.results[i].track] = true;
    }
  }

  void Add(const DeviceTrace::Call& call) {
    Result& result = AddCommon(call, decoding_.TrackOf(call.thread_id));
    result.Set(RuntimePayload{call.is_driver, attributes_[call.attributes]});
    if (const Index owner = owners_.at(call.external_id); owner != kNone) PlaceUnder(owner, result);
  }

  void Add(const DeviceTrace::Activity& activity) {
    const int device = std::max(activity.device, 0);
    const auto [track, is_new] =
        streams_.try_emplace({device, activity.stream}, data_.tracks.size());
    if (is_new) data_.tracks.push_back({device, activity.stream, true, ""});
    AddCommon(activity, track->second)
        .Set(DevicePayload{activity.kind, attributes_[activity.attributes], activity.bytes});
  }

 private:
  template <class Record>
  Result& AddCommon(const Record& record, Index track) {
    Result& result = data_.results.emplace_back();
    result.start_ns = decoding_.clock.MonotonicToUnixNs(record.start_ns);
    result.end_ns = decoding_.clock.MonotonicToUnixNs(record.end_ns);
    result.correlation_id = record.correlation_id;
    result.name = names_[record.name];
    result.track = track;
    return result;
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

  const TokenIndices& owners_;
  Decoding& decoding_;
  ProfileData& data_;
  std::vector<bool> has_async_events_;  // By track.
  // The profile's ids for DeviceTrace::names and DeviceTrace::attributes.
  std::vector<Id> names_;
  std::vector<Id> attributes_;
  support::HashMap<std::pair<std::int64_t, std::int64_t>, Index> streams_;  // By device and stream.
};

}  // namespace

std::uint64_t DescribeDeviceTrace(const DeviceTrace& trace, const ClockSample& first,
                                  ProfileData& header) {
  std::uint64_t kept = 0;
  std::uint64_t dropped = trace.dropped_records;
  ForEachSince(first, trace, {},
               [&](const auto& record) { ++(IsValid(record, trace) ? kept : dropped); });
  for (const auto& device : trace.device_properties)
    header.device_properties.push_back(ToAttributes(device));
  header.dropped_events += dropped;
  header.warnings.insert(header.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  if (dropped > 0) {
    header.warnings.push_back(
        absl::StrCat(dropped,
                     " device record(s) were dropped: they came without valid "
                     "times, or past the tracer's limits."));
  }
  return kept;
}

void AddDeviceTrace(const DeviceTrace& trace, const ClockSample& first, const TokenIndices& owners,
                    Index first_result, Decoding& decoding) {
  DeviceResults results(trace, owners, first_result, decoding);
  ForEachSince(first, trace, owners, [&](const auto& record) {
    if (IsValid(record, trace)) results.Add(record);
  });
  Link(decoding.data, first_result, false);
}

}  // namespace keyway::profiler::internal
