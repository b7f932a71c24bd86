#include "keyway/support/own_descriptor.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "keyway/support/interruptions.h"

namespace keyway::support {
namespace {

// Returns `fd` itself if the process has no high number to spare.
int MoveHigh(int fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto least = static_cast<int>(std::min<rlim_t>(limit.rlim_cur / 2, 512));
  const int high = fcntl(fd, F_DUPFD_CLOEXEC, least);
  if (high < 0) return fd;
  close(fd);
  return high;
}

}  // namespace

bool OwnDescriptor::Reset(int fd) noexcept {
  const CancellationBlocked blocked;
  const int callers_errno = errno;
  if (const int old = get(); old >= 0 && old != fd) close(old);
  struct stat status = {};
  fd_ = fd >= 0 && fstat(fd, &status) == 0 ? MoveHigh(fd) : -1;
  device_ = status.st_dev;
  inode_ = status.st_ino;
  errno = callers_errno;
  return fd_ >= 0;
}

bool OwnDescriptor::ResetToSameFile(int fd) noexcept {
  if (IsSameFile(fd)) return Reset(fd);
  const CancellationBlocked blocked;
  if (fd >= 0) close(fd);
  return false;
}

bool OwnDescriptor::IsSameFile(int fd) const noexcept {
  struct stat status = {};
  return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

}  // namespace keyway::support
