#include "keyway/profiler_plugin/session/kept_cycles.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/chunk.h"

namespace keyway::profiler::internal {
namespace {

// What a cycle counts for. Its tables take memory too, which matters if the cycles are short.
std::size_t CountedBytes(const ProfileData& cycle) {
  std::size_t bytes = (cycle.results.size() + cycle.counters.size()) * Chunk::kEventBytes;
  for (const TextTable* table : {&cycle.strings, &cycle.inputs, &cycle.stacks}) {
    for (Id id = 0; id < table->size(); ++id) bytes += (*table)[id].size();
  }
  return bytes + sizeof(ProfileData);
}

}  // namespace

void KeptCycles::Add(const Profile& cycle) {
  const ProfileData& data = ProfileData::Of(cycle);
  const std::size_t bytes = CountedBytes(data);
  if (cycles_.empty() || (dropped_cycles_ == 0 && bytes <= left_bytes_)) {
    cycles_.push_back(cycle);
    left_bytes_ -= std::min(bytes, left_bytes_);
    return;
  }
  ++dropped_cycles_;
  dropped_events_ += data.results.size() + data.counters.size() + data.dropped_events;
}

Profile KeptCycles::Join() const {
  if (cycles_.size() == 1 && dropped_cycles_ == 0) return cycles_[0];
  auto all = std::make_unique<ProfileData>();
  std::size_t count = 0;
  for (const Profile& cycle : cycles_) count += ProfileData::Of(cycle).results.size();
  all->results.reserve(count);
  for (const Profile& cycle : cycles_) AppendProfile(ProfileData::Of(cycle), *all);
  LinkSequences(*all, 0);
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
