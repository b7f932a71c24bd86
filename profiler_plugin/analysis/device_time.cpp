#include "keyway/profiler_plugin/device_time.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/device_time.h"
#include "keyway/profiler_plugin/analysis/device_work.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {
namespace {

using internal::Result;

// The length of a union of intervals, which are added in the order of their starts.
class IntervalUnion {
 public:
  void Add(const Result& work) {
    ns_ += std::max<std::int64_t>(work.end_ns - std::max(work.start_ns, end_ns_), 0);
    end_ns_ = std::max(end_ns_, work.end_ns);
  }
  std::int64_t ns() const { return ns_; }
  std::int64_t end_ns() const { return end_ns_; }

 private:
  std::int64_t ns_ = 0;
  std::int64_t end_ns_ = INT64_MIN;
};

// The time that each kind of work covers on one device.
struct DeviceIntervals {
  std::int64_t start_ns;
  IntervalUnion busy = {};
  IntervalUnion compute = {};
  IntervalUnion communication = {};
  IntervalUnion kernels = {};  // Compute and communication together.
  IntervalUnion memory = {};
};

double Microseconds(std::int64_t ns) { return static_cast<double>(ns) / 1000; }

}  // namespace

std::vector<DeviceTime> DeviceTimes(const Profile& profile) {
  return internal::DeviceTimesFrom(internal::ProfileData::Of(profile), {});
}

std::vector<DeviceTime> internal::DeviceTimesFrom(const ProfileData& data,
                                                  const std::map<int, std::int64_t>& from_ns) {
  std::map<std::pair<int, std::int64_t>, DeviceIntervals> by_device;
  internal::WorkSorter sorter(data);
  for (const internal::Index index : data.order) {
    const Result& work = data.results[index];
    const auto* const activity = work.As<internal::DevicePayload>();
    if (activity == nullptr) continue;
    const internal::Track& stream = data.tracks[work.track];
    if (const auto from = from_ns.find(stream.rank);
        from != from_ns.end() && work.start_ns < from->second)
      continue;
    DeviceIntervals& intervals =
        by_device.try_emplace({stream.rank, stream.pid}, DeviceIntervals{work.start_ns})
            .first->second;
    intervals.busy.Add(work);
    if (activity->kind != DeviceTrace::Activity::Kind::kKernel) {
      intervals.memory.Add(work);
    } else {
      intervals.kernels.Add(work);
      (sorter.Of(work) == internal::Work::kCommunication ? intervals.communication
                                                         : intervals.compute)
          .Add(work);
    }
  }
  std::vector<DeviceTime> rows;
  for (const auto& [place, u] : by_device) {
    const std::int64_t span = u.busy.end_ns() - u.start_ns;
    // The last field is the overlap: compute plus communication, minus the length of their union.
    rows.push_back({place.first, place.second, Microseconds(span), Microseconds(u.busy.ns()),
                    Microseconds(span - u.busy.ns()), Microseconds(u.compute.ns()),
                    Microseconds(u.communication.ns()), Microseconds(u.memory.ns()),
                    Microseconds(u.compute.ns() - (u.kernels.ns() - u.communication.ns()))});
  }
  return rows;
}

std::optional<int> SlowestRank(const std::vector<DeviceTime>& rows) {
  const auto own_us = [](const DeviceTime& row) {
    return row.span_us - row.communication_us + row.overlapped_us;
  };
  const auto slowest =
      std::max_element(rows.begin(), rows.end(),
                       [&](const auto& a, const auto& b) { return own_us(a) < own_us(b); });
  return slowest != rows.end() ? std::optional(slowest->rank) : std::nullopt;
}

}  // namespace keyway::profiler
