// The page through which keyway-trace looks at a running process. It is a file in memory with no
// name, which the command opens through /proc/PID/fd, so the kernel decides who may. Both sides
// only read and write it at offsets, and neither maps it. So whatever one does to it, the other
// sees at worst nonsense.
//
// The process writes a dump ten times a second, which is why a stopped process has one too. For a
// job, the command locks the page and writes a request. The process drops the job as soon as the
// lock has gone, as it has if the command is killed.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_PAGE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_PAGE_H_

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "keyway/dispatcher/version.h"

namespace keyway::profiler::internal {

inline constexpr const char* kPageName = "keyway";
inline constexpr const char* kResultName = "keyway result";  // A second such file, for a job.

// Its layout never changes, so that any version can recognise any other.
struct PageHeader {
  static constexpr off_t kOffset = 0;
  std::uint64_t magic = 0x7961'7779'656b;
  std::int64_t version = KEYWAY_VERSION;
  std::int64_t process =
      0;  // As it knows itself. A forked child has its parent's page for a moment.
};

struct PageRequest {
  static constexpr off_t kOffset = 64;
  static constexpr std::uint32_t kTop = 1, kRecord = 2;
  static constexpr std::uint32_t kShapes = 1, kStacks = 2, kCuda = 4;
  static constexpr std::uint64_t kMostMilliseconds = 3'600'000;

  std::uint64_t id = 0;
  std::uint32_t job = 0;
  std::uint32_t flags = 0;
  std::uint64_t milliseconds = 0;
};

struct PageReply {
  static constexpr off_t kOffset = 128;
  static constexpr std::int32_t kRunning = 1, kDone = 2, kFailed = 3;

  std::uint64_t id = 0;  // That of the request.
  std::int32_t state = 0;
  std::int32_t descriptor = -1;  // The process's own, of the result or of the error's text.
};

// A part that cannot be read is all zeros.
template <class Part>
Part ReadPart(int page) {
  Part part;
  if (pread(page, &part, sizeof(part), Part::kOffset) != sizeof(part))
    std::memset(static_cast<void*>(&part), 0, sizeof(part));
  return part;
}
template <class Part>
bool WritePart(int page, const Part& part) {
  return pwrite(page, &part, sizeof(part), Part::kOffset) == sizeof(part);
}

// Dumps take turns in two places, so that one is always whole. `number` must rise. A text of over
// four mebibytes is cut.
void WriteDumpText(int page, std::uint64_t number, std::string_view text);
std::optional<std::string> ReadDumpText(int page);

// The lock belongs to the open file, and goes when that is closed.
bool TryLockPage(int page);
void UnlockPage(int page);
bool IsPageLocked(int page);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_PAGE_H_
