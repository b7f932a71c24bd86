#include "keyway/profiler_plugin/recorder/device_link.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/json.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/decoder.h"
#include "keyway/profiler_plugin/recorder/recorder.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace internal {

// Never freed, so that a callback can still pop after its session has gone.
struct Device {
  Device(std::string_view device_name, DeviceTracer& device_tracer)
      : name(device_name), tracer(device_tracer) {}

  const std::string name;
  DeviceTracer& tracer;
  std::atomic<bool> is_held{false};
  std::atomic<std::size_t> slot{0};
};

namespace {

// Under the RecorderLock. Newest first.
std::deque<Device>& Devices() {
  static absl::NoDestructor<std::deque<Device>> devices;
  return *devices;
}

Device* FindDevice(std::string_view name) {
  const RecorderLock lock;
  for (Device& device : Devices()) {
    if (absl::EqualsIgnoreCase(device.name, name)) return &device;
  }
  return nullptr;
}

struct ToJson {
  std::string operator()(std::int64_t value) const { return absl::StrCat(value); }
  std::string operator()(double value) const {
    return std::isfinite(value) ? support::FormatDouble(value) : "null";
  }
  std::string operator()(const std::string& text) const { return JsonString(text); }
  std::string operator()(const std::vector<std::int64_t>& list) const {
    return absl::StrCat("[", absl::StrJoin(list, ", "), "]");
  }
};

std::string Members(const DeviceTrace::Attributes& attributes) {
  std::string members;
  for (const auto& [key, value] : attributes) {
    JsonMembers(members).Raw(key, std::visit(ToJson(), value));
  }
  return members;
}

// Builds results from a trace's records.
class DeviceResults {
 public:
  DeviceResults(const DeviceTrace& trace, const TickConverter& clock, ProfileData& data)
      : clock_(clock), data_(data) {
    for (const std::string& name : trace.names) names_.push_back(data.strings.Add(name));
    for (const auto& set : trace.attributes) attributes_.push_back(data.strings.Add(Members(set)));
    for (Index i = 0; i < data.tracks.size(); ++i) tracks_[{kHostTrack, data.tracks[i].tid}] = i;
  }

  void Add(const DeviceTrace::Call& call, const TokenIndices& owners) {
    Result* const result = AddCommon(call, kHostTrack, call.thread_id);
    if (result == nullptr) return;
    result->payload = RuntimePayload{call.is_driver, attributes_[call.attributes]};
    const auto owner = owners.find(call.external_id);
    if (owner != owners.end() && owner->second != kNone) Adopt(owner->second, *result);
  }

  void Add(const DeviceTrace::Activity& activity) {
    if (Result* const result = AddCommon(activity, std::max(activity.device, 0), activity.stream)) {
      result->payload =
          DevicePayload{activity.kind, attributes_[activity.attributes], kNone, activity.bytes};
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
  absl::flat_hash_map<std::pair<int, std::int64_t>, Index> tracks_;
};

}  // namespace

DeviceHold::DeviceHold(const std::string& name) {
  if (name.empty()) return;
  Device* const device = FindDevice(name);
  std::string problem;
  if (device == nullptr) {
    problem = "no tracer for it is linked. For \"cuda\", depend on @keyway//:cupti.";
  } else if (device->is_held.exchange(true)) {
    problem = "another session is tracing it. Stop that one first.";
  } else {
    try {
      device->tracer.Start();
      device_ = device;
      return;
    } catch (const std::exception& error) {
      device->is_held = false;
      problem = error.what();
    }
  }
  nothing_.warnings.push_back(
      absl::StrCat("No ", absl::AsciiStrToUpper(name), " activity was recorded: ", problem));
}

Callbacks DeviceHold::CallbacksFor(std::size_t slot) const {
  device_->slot = slot;
  Callbacks callbacks;
  callbacks.context = device_;
  callbacks.start = [](const Event& /*event*/, void* context) -> std::uint64_t {
    Device& device = *static_cast<Device*>(context);
    return device.tracer.PushExternalId(LatestToken(device.slot)) ? pthread_self() : 0;
  };
  callbacks.end = [](const Event& /*event*/, void* context, std::uint64_t pusher) {
    if (pusher == pthread_self()) static_cast<Device*>(context)->tracer.PopExternalId();
  };
  return callbacks;
}

DeviceTrace DeviceHold::Stop() {
  DeviceTrace trace = std::move(nothing_);
  if (Device* const device = std::exchange(device_, nullptr)) {
    try {
      trace = device->tracer.Stop();
    } catch (const std::exception& error) {
      trace.warnings.push_back(absl::StrCat("The device's activity was lost: ", error.what()));
    }
    device->is_held = false;
  }
  return trace;
}

void AddDeviceTrace(const DeviceTrace& trace, const TickConverter& clock,
                    const TokenIndices& owners, ProfileData& data) {
  data.dropped_events += trace.dropped_records;
  data.warnings.insert(data.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  for (const auto& device : trace.device_properties) {
    data.device_properties.push_back(Members(device));
  }
  if (trace.calls.empty() && trace.activities.empty()) return;
  DeviceResults results(trace, clock, data);
  for (const DeviceTrace::Call& call : trace.calls) results.Add(call, owners);
  for (const DeviceTrace::Activity& activity : trace.activities) results.Add(activity);
  Link(data, 0, false);
}

}  // namespace internal

void RegisterDeviceTracer(std::string_view name, DeviceTracer& tracer) {
  const internal::RecorderLock lock;
  internal::Devices().emplace_front(name, tracer);
}

}  // namespace keyway::profiler
