#include "keyway/profiler_plugin/model/linking.h"

#include <cstdint>
#include <numeric>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

void Link(ProfileData& data, Index first, bool nest_all) {
  auto& results = data.results;
  std::vector<Index> sorted(results.size() - first);
  std::iota(sorted.begin(), sorted.end(), first);
  SortByStart(data, absl::MakeSpan(sorted));

  support::HashMap<std::uint64_t, Index> launches;
  NestByTime(data, sorted, [&](Index index, Index around) {
    Result& result = results[index];
    const bool is_call = result.kind() == EventKind::kRuntimeCall;
    // A driver call inside a runtime call is that call's child, whichever operator both belong to.
    const bool inside_call = around != kNone && !results[around].can_own();
    // A step pushes no id, so a call directly inside one has been given the step's own parent.
    const bool inside_step = is_call && around != kNone &&
                             results[around].parent == result.parent &&
                             IsStep(data.strings[results[around].name]);
    if (nest_all || (is_call && (result.parent == kNone || inside_call || inside_step))) {
      result.parent = around;
    }
    if (is_call && result.correlation_id != 0) launches.try_emplace(result.correlation_id, index);
  });

  for (Index index = first; index < results.size() && !launches.empty(); ++index) {
    auto* const activity = results[index].As<DevicePayload>();
    if (activity == nullptr) continue;
    const auto launch = launches.find(results[index].correlation_id);
    if (launch == launches.end()) continue;
    activity->launch = launch->second;
    results[index].parent = data.OwnerOf(results[launch->second]);
  }
}

}  // namespace keyway::profiler::internal
