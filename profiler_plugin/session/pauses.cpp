// Leaves out what began while a profile was paused.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {
namespace internal {
namespace {

class Pauses {
 public:
  Pauses(const ProfileData& data, std::string_view counter) : is_always_(counter.empty()) {
    for (const CounterValue& sample : data.counters) {
      if (data.strings[sample.name] == counter) changes_.emplace_back(sample.ns, sample.value == 0);
    }
    std::sort(changes_.begin(), changes_.end());
  }

  bool is_always() const { return is_always_; }
  bool Contain(std::int64_t ns) const {
    const auto after = std::upper_bound(changes_.begin(), changes_.end(), std::pair(ns, true));
    return after != changes_.begin() && after[-1].second;
  }

 private:
  const bool is_always_;
  std::vector<std::pair<std::int64_t, bool>> changes_;  // When, and whether a pause began.
};

void RemovePaused(ProfileData& data, const Pauses& cpu, const Pauses& device) {
  const auto is_kept = [&](Index index) {
    const Result& result = data.results[index];
    if (const auto* const work = result.As<DevicePayload>())
      return !device.Contain(
          (work->launch != kNone ? data.results[work->launch] : result).start_ns);
    if (result.kind() == EventKind::kRuntimeCall) return !device.Contain(result.start_ns);
    return !cpu.is_always() && (!cpu.Contain(result.start_ns) || IsStep(data.strings[result.name]));
  };
  std::vector<bool> kept(data.results.size());
  for (Index index = 0; index < kept.size(); ++index) kept[index] = is_kept(index);
  for (Result& result : data.results) {
    while (result.parent != kNone && !kept[result.parent])
      result.parent = data.results[result.parent].parent;
  }
  KeepResults(data, 0, [&kept](Index index) { return kept[index]; });
}

}  // namespace
}  // namespace internal

Profile WithoutPauses(const Profile& profile, std::string_view cpu_counter,
                      std::string_view device_counter) {
  using internal::ProfileData;
  if (ProfileData::Undecoded(profile).recordings.empty()) return profile;
  std::unique_ptr<ProfileData> data = ProfileData::Undecoded(profile).Decode();
  internal::RemovePaused(*data, {*data, cpu_counter}, {*data, device_counter});
  return ProfileData::Finish(std::move(data));
}

}  // namespace keyway::profiler
