#include "keyway/profiler_plugin/session/kept_cycles.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/chunk.h"

namespace keyway::profiler::internal {

void KeptCycles::Add(const Profile& cycle) {
  const auto& recordings = ProfileData::Undecoded(cycle).recordings;
  if (recordings.empty() || recordings[0] == latest_.lock()) return;
  latest_ = recordings[0];
  const Recorded::Size size = recordings[0]->size();
  const std::size_t bytes = size.bytes + sizeof(ProfileData);
  if (cycles_.empty() || bytes <= left_bytes()) {
    cycles_.push_back(cycle);
    left_bytes_ -= std::min(bytes, left_bytes_);
    return;
  }
  ++dropped_cycles_;
  dropped_events_ += size.events + cycle.dropped_events();
}

Profile KeptCycles::Join() const {
  if (cycles_.size() == 1 && dropped_cycles_ == 0) return cycles_[0];
  auto all = std::make_unique<ProfileData>();
  for (const Profile& cycle : cycles_) {
    const ProfileData& data = ProfileData::Undecoded(cycle);
    all->recordings.push_back(data.recordings.at(0));
    all->process_name = data.process_name;
    all->device_name = data.device_name;
    all->with_flops = data.with_flops;
    if (all->device_properties.empty()) all->device_properties = data.device_properties;
    all->dropped_events += data.dropped_events;
    for (const std::string& warning : data.warnings) {
      if (std::count(all->warnings.begin(), all->warnings.end(), warning) == 0)
        all->warnings.push_back(warning);
    }
  }
  all->dropped_events += dropped_events_;
  if (dropped_cycles_ > 0) {
    all->warnings.push_back(absl::StrCat(dropped_events_, " event(s) were dropped: the last ",
                                         dropped_cycles_,
                                         " cycle(s) of the schedule passed max_bytes. Raise that, "
                                         "or take each cycle in a handler."));
  }
  return ProfileData::Finish(std::move(all));
}

}  // namespace keyway::profiler::internal
