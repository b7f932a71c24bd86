#include "keyway/profiler_plugin/assemble/loss_warnings.h"

#include <cstdint>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::pair<Loss, std::string_view> kCauses[] = {
    {Loss::kCap,
     "the buffers reached their cap. Raise max_bytes (max= in KEYWAY_PROFILE), or use a ring."},
    {Loss::kOverwritten, "the ring overwrote them. A larger one keeps more."},
    {Loss::kEndedThread, "a ring keeps only the last 16 threads that have ended."},
    {Loss::kTooLarge, "their names or inputs are too large for the buffer. Use a larger ring."},
    {Loss::kNoMemory,
     "the system had no memory for them. Their time counts towards their parents."},
    {Loss::kSignalHandler, "a signal handler made them while its thread was recording another."},
    {Loss::kFork, "they came while the process was forking."},
    {Loss::kTooManyThreads, "a session keeps at most 1,048,576 threads. Use a ring."},
};
static_assert(std::size(kCauses) == static_cast<int>(Loss::kCount));

}  // namespace

void AddLosses(const Committed& committed, ProfileData& data) {
  for (const auto& [loss, cause] : kCauses) {
    const std::uint64_t count = committed.losses[loss];
    data.dropped_events += count;
    // A cap of zero asks only for a count, so that nothing is amiss.
    if (count == 0 || (loss == Loss::kCap && committed.options.max_bytes == 0)) continue;
    data.warnings.push_back(absl::StrCat(count, " event(s) were dropped: ", cause));
  }
  if (committed.lost_ends > 0) {
    data.warnings.push_back(absl::StrCat(committed.lost_ends,
                                         " event(s) seem unfinished, or longer than they were: the "
                                         "system had no memory for their ends."));
  }
}

}  // namespace keyway::profiler::internal
