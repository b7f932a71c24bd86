// Looks for signs that a trace's figures are wrong, such as launches without kernels, and words a
// warning for each.

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/producers.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

// Counts the device activities whose recorded duration is probably too long. A stream runs its work
// in order, but some overlap is normal: a kernel may start just before the previous one ends, and
// the kernels of one graph launch may run side by side. So an activity is counted only if it
// completely covers one from a different launch.
std::size_t CountOverruns(const ProfileData& data, std::vector<Index> activities) {
  SortByStart(data, absl::MakeSpan(activities));
  support::HashMap<Index, Index> last_to_end;  // For each track, the activity that ends latest.
  support::HashSet<Index> overruns;
  for (const Index index : activities) {
    const Result& next = data.results[index];
    Index& last = last_to_end.try_emplace(next.track, index).first->second;
    const Result& earlier = data.results[last];
    const bool is_same_launch =
        next.correlation_id != 0 && next.correlation_id == earlier.correlation_id;
    if (next.end_ns > earlier.end_ns) {
      last = index;
    } else if (next.start_ns > earlier.start_ns && next.end_ns < earlier.end_ns &&
               !is_same_launch) {
      overruns.insert(last);
    }
  }
  return overruns.size();
}

}  // namespace

std::vector<std::string> FindDoubts(const FileEvents& file, const LinkAmbiguities& links) {
  const ProfileData& data = file.data;
  std::vector<Index> activities;
  std::vector<Index> launches;
  support::HashMap<Id, bool> is_launch_by_name;
  std::vector<bool> has_work(data.results.size() - file.first);
  std::size_t without_launch = 0;
  for (Index index = file.first; index < data.results.size(); ++index) {
    const Result& result = data.results[index];
    if (const auto* const activity = result.As<DevicePayload>()) {
      activities.push_back(index);
      if (activity->launch == kNone && result.parent == kNone) ++without_launch;
      // A runtime call and the driver call inside it may have different correlation ids, so the
      // calls around the launch count as having work too.
      for (Index call = activity->launch; call != kNone && !data.results[call].can_own();
           call = data.results[call].parent) {
        has_work[call - file.first] = true;
      }
    } else if (result.As<RuntimePayload>() != nullptr) {
      const auto [known, is_new] = is_launch_by_name.try_emplace(result.name);
      if (is_new) known->second = LaunchesKernels(data.strings[result.name]);
      if (known->second && (result.parent == kNone || data.results[result.parent].can_own()))
        launches.push_back(index);
    }
  }
  std::size_t without_kernel = 0;
  for (const Index launch : launches) without_kernel += has_work[launch - file.first] ? 0 : 1;

  std::vector<std::string> doubts;
  const auto doubt = [&doubts](std::size_t count, const auto&... words) {
    if (count > 0) doubts.push_back(absl::StrCat(count, words...));
  };
  if (file.has_kineto_categories) {
    doubt(file.unexplained_slices,
          " slice(s) in processes that are not known are counted as CPU time.");
  } else if (file.producer == nullptr && !file.foreign.empty()) {
    doubts.emplace_back("Its producer is not known, so every slice is counted as CPU time.");
    doubt(file.left_out_slices,
          " slice(s) are left out all the same, for having categories of Kineto's such as "
          "'overhead'.");
  }
  if (!file.may_lack_launches || without_launch < activities.size()) {
    doubt(without_kernel, " of ", launches.size(),
          " launch(es) have no kernel, so device time may be missing.");
    doubt(without_launch, " of ", activities.size(),
          " kernel(s) and copies have no launch, and count for no operator.");
  }
  doubt(CountOverruns(data, activities),
        " kernel(s) cover later ones on their stream, so their durations may be wrong.");
  doubt(links.shared_correlations,
        " kernel(s) fit launches of several processes, and were given the nearest in the file.");
  doubt(links.overlaps,
        " slice(s) partly overlap a later one, which is given the time that they share.");
  return doubts;
}

}  // namespace keyway::profiler::internal
