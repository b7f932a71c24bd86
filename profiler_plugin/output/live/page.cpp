#include "keyway/profiler_plugin/output/live/page.h"

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>
#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::size_t kMostDumpBytes = std::size_t{4} << 20;

struct DumpHeader {
  std::uint64_t number;
  std::uint64_t size;
  std::uint64_t checksum;
};

off_t OffsetOfDump(std::uint64_t number) {
  return static_cast<off_t>(4096 + ((number % 2) * (4096 + kMostDumpBytes)));
}

std::uint64_t ChecksumOf(std::string_view text) {
  return crc32(0, reinterpret_cast<const Bytef*>(text.data()), static_cast<uInt>(text.size()));
}

// Returns the type of lock that the call leaves in its argument, or -1 if it fails.
int ControlLock(int page, int command, short type) {
  struct flock lock{};
  lock.l_type = type;
  return fcntl(page, command, &lock) == 0 ? lock.l_type : -1;
}

}  // namespace

void WriteDumpText(int page, std::uint64_t number, std::string_view text) {
  text = text.substr(0, kMostDumpBytes);
  const DumpHeader header{number, text.size(), ChecksumOf(text)};
  const std::string bytes =
      absl::StrCat(std::string_view(reinterpret_cast<const char*>(&header), sizeof(header)), text);
  [[maybe_unused]] const ssize_t written =
      pwrite(page, bytes.data(), bytes.size(), OffsetOfDump(number));
}

std::optional<std::string> ReadDumpText(int page) {
  std::optional<std::string> latest;
  std::uint64_t latest_number = 0;
  for (const std::uint64_t place : {0, 1}) {
    DumpHeader header{};
    if (pread(page, &header, sizeof(header), OffsetOfDump(place)) != sizeof(header) ||
        header.size > kMostDumpBytes || header.number <= latest_number)
      continue;
    std::string text(header.size, '\0');
    if (pread(page, text.data(), text.size(), OffsetOfDump(place) + off_t{sizeof(header)}) < 0 ||
        ChecksumOf(text) != header.checksum)
      continue;
    latest = std::move(text);
    latest_number = header.number;
  }
  return latest;
}

bool TryLockPage(int page) { return ControlLock(page, F_OFD_SETLK, F_WRLCK) >= 0; }
void UnlockPage(int page) { ControlLock(page, F_OFD_SETLK, F_UNLCK); }
bool IsPageLocked(int page) { return ControlLock(page, F_OFD_GETLK, F_WRLCK) == F_WRLCK; }

}  // namespace keyway::profiler::internal
