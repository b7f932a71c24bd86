#include "keyway/profiler_plugin/assemble/loss_warnings.h"

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"

namespace keyway::profiler::internal {
namespace {

// In the order of Loss.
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

std::string ExplainLoss(Loss loss, std::uint64_t count) {
  return absl::StrCat(count, " event(s) were dropped: ", kCauses[static_cast<int>(loss)].second);
}

std::string ExplainInterleaving(std::uint64_t count) {
  return absl::StrCat(
      count,
      " operator(s) overlapped on one thread, as they do on fibers that yield. They are async: "
      "each has its time from start to end, and no self time.");
}

void ExplainRecording(const Committed& committed, Oddities oddities,
                      std::vector<std::string>& warnings) {
  const auto warn = [&warnings](std::uint64_t count, std::string_view text) {
    if (count > 0) warnings.push_back(absl::StrCat(count, text));
  };
  for (const auto& [loss, cause] : kCauses) {
    const std::uint64_t count = committed.losses[loss];
    // A user who sets a cap of zero wants only the count of events, so that needs no warning. Only
    // a stream's writer knows why it fell behind.
    if (count == 0 ||
        (loss == Loss::kCap && (committed.options.max_bytes == 0 || committed.options.is_stream)))
      continue;
    warnings.push_back(ExplainLoss(loss, count));
  }
  warn(committed.lost_ends,
       " event(s) seem unfinished, or longer than they were: the system had no memory for their "
       "ends.");
  warn(oddities.unusable_counters, " event(s) were dropped: a counter's value was not finite.");
  if (oddities.interleaved_operators > 0)
    warnings.push_back(ExplainInterleaving(oddities.interleaved_operators));
}

}  // namespace keyway::profiler::internal

bool keyway::profiler::IsAboutOverwriting(std::string_view warning) {
  return absl::EndsWith(warning,
                        internal::kCauses[static_cast<int>(internal::Loss::kOverwritten)].second);
}
