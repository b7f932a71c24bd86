#include "keyway/profiler_plugin/capture/process_memory.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"

namespace keyway::profiler::internal {

namespace {

// An allocator's own caches and gaps can grow by less than these for a long time.
constexpr double kLeastBytesAStep = 16 << 10;
constexpr double kLeastBytesInAll = 32 << 20;

}  // namespace

void ProcessMemory::Look(std::int64_t steps) {
  if (steps < steps_) growth_ = {};
  if (std::exchange(steps_, steps) == steps) return;
  if (file_.get() < 0) file_.Reset(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  const ssize_t size = std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0);
  const std::vector<std::string_view> pages =
      absl::StrSplit(std::string_view(text.data(), size), ' ');
  // The pages of mapped files, such as a data set's, are left out. The system can take those back.
  std::int64_t resident = 0;
  std::int64_t of_files = 0;
  if (pages.size() > 2 && absl::SimpleAtoi(pages[1], &resident) &&
      absl::SimpleAtoi(pages[2], &of_files))
    growth_.Add(steps, (resident - of_files) * sysconf(_SC_PAGESIZE));
}

MemoryUse ProcessMemory::Describe(bool with_growth) const {
  MemoryUse use;
  use.device = kWholeProcess;
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) use.peak = usage.ru_maxrss * 1024;
  const double bytes = with_growth ? growth_.PerStep() : 0;
  if (bytes >= kLeastBytesAStep && bytes * static_cast<double>(steps_) >= kLeastBytesInAll)
    use.growth_per_step = std::lround(bytes);
  return use;
}

}  // namespace keyway::profiler::internal
