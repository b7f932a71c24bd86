#include "keyway/profiler_plugin/session/stream_losses.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace keyway::profiler::internal {

void StreamLosses::OnTaken(std::uint64_t lost, std::int64_t now_ns) {
  const bool was_idle = 2 * work_ns_ < now_ns - std::exchange(taken_ns_, now_ns);
  const Cause cause = was_idle ? kBurst : 2 * write_ns_ > work_ns_ ? kDisk : kEncoding;
  lost_by_cause_[cause] += lost - std::exchange(lost_, lost);
  work_ns_ = write_ns_ = 0;
}

void StreamLosses::Explain(std::vector<std::string>& warnings) const {
  constexpr std::string_view kCauses[kCauseCount] = {
      "the file took them more slowly than they came. Use a faster disk, or record less.",
      "they came faster than keyway's one writing thread could encode them, and not for lack of "
      "disk "
      "speed. Record less, or leave a core free for that thread.",
      "they filled the buffers between two writes, which are a tenth of a second apart. Raise "
      "max_bytes (max= in KEYWAY_PROFILE) if it is below 128 MiB, or record less."};
  for (int cause = 0; cause < kCauseCount; ++cause) {
    if (lost_by_cause_[cause] == 0) continue;
    warnings.push_back(absl::StrCat(lost_by_cause_[cause], " event(s) were dropped: ",
                                    kCauses[cause], " Their time counts towards their parents."));
  }
}

}  // namespace keyway::profiler::internal
