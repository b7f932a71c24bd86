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
  }

  void Add(const DeviceTrace::Call& call, const TokenIndices& owners) {
    Result* const result = AddCommon(call, kHostTrack, call.thread_id);
    if (result == nullptr) return;
    result->Set(RuntimePayload{call.is_driver, attributes_[call.attributes]});
    const auto owner = owners.find(call.external_id);
    if (owner != owners.end() && owner->second != kNone) Adopt(owner->second, *result);
  }

  void Add(const DeviceTrace::Activity& activity) {
    if (Result* const result = AddCommon(activity, std::max(activity.device, 0), activity.stream)) {
      result->Set(DevicePayload{activity.kind, attributes_[activity.attributes], activity.bytes});
    }
  }

 private:
  static constexpr int kHostTrack = -1;
  // How far converting ticks may put an event from where the system clock would have.
  static constexpr std::int64_t kClockSlackNs = 20'000;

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

  // An id can be stale, if a scope ended out of order. Then the call is placed by its time.
  void Adopt(Index index, Result& call) const {
    const Result& owner = data_.results[index];
    if (owner.is_async || call.start_ns < owner.start_ns - kClockSlackNs ||
        call.start_ns > owner.end_ns + kClockSlackNs) {
      return;
    }
    call.parent = index;
    call.track = owner.track;
    call.start_ns = std::clamp(call.start_ns, owner.start_ns, owner.end_ns);
    call.end_ns = std::clamp(call.end_ns, owner.start_ns, owner.end_ns);
  }

  const TickConverter& clock_;
  ProfileData& data_;
  std::vector<Id> names_;
  std::vector<Id> attributes_;
  support::HashMap<std::pair<int, std::int64_t>, Index> tracks_;
};

}  // namespace

void AddDeviceTrace(const DeviceTrace& trace, const TickConverter& clock,
                    const TokenIndices& owners, ProfileData& data) {
  const std::uint64_t dropped_before = data.dropped_events;
  data.dropped_events += trace.dropped_records;
  data.warnings.insert(data.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  for (const auto& device : trace.device_properties) {
    data.device_properties.push_back(ToAttributes(device));
  }
  DeviceResults results(trace, clock, data);
  for (const DeviceTrace::Call& call : trace.calls) results.Add(call, owners);
  for (const DeviceTrace::Activity& activity : trace.activities) results.Add(activity);
  if (!trace.calls.empty() || !trace.activities.empty()) Link(data, 0, false);
  if (data.dropped_events == dropped_before) return;
  data.warnings.push_back(absl::StrCat(data.dropped_events - dropped_before,
                                       " device record(s) were dropped: they came without valid "
                                       "times, or past the tracer's limits."));
}

}  // namespace keyway::profiler::internal
