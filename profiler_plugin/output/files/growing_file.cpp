#include "keyway/profiler_plugin/output/files/growing_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/support/quiet_write.h"

namespace keyway::profiler::internal {
namespace {

constexpr int kAppendFlags = O_WRONLY | O_APPEND | O_CLOEXEC;

}  // namespace

bool GrowingFile::Create(const std::string& path, std::int64_t keep_since_ns) {
  if (WrittenAtNs(path) >= keep_since_ns) return false;
  if (!fd_.Reset(open(path.c_str(), kAppendFlags | O_CREAT, 0666))) FailToWrite(path, errno);
  // The file may have been written between the first look at it and the lock.
  is_locked_ = TryLockFile(fd_.get()) && WrittenAtNs(path) < keep_since_ns;
  if (!is_locked_) return fd_.Reset();
  if (!IsNotAFile(path) && ftruncate(fd_.get(), 0) != 0) FailToWrite(path, errno);
  path_ = path;
  return true;
}

bool GrowingFile::Continue(const std::string& path, off_t size) {
  struct stat status = {};
  // Truncating takes off a batch that the last writer did not finish.
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < size ||
      !fd_.Reset(open(path.c_str(), kAppendFlags)) || ftruncate(fd_.get(), size) != 0)
    return fd_.Reset();
  path_ = path;
  written_ = committed_ = size;
  return true;
}

int GrowingFile::Rotate(off_t old_bytes) {
  // The new file is locked before it has the name, so that no other writer can take that meanwhile.
  const std::string temporary = path_ + ".new";
  const int fd = open(temporary.c_str(), kAppendFlags | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666);
  if (fd < 0) return errno;
  const bool is_locked = TryLockFile(fd);
  for (int age = 0; age <= kOldestPart; ++age) {
    struct stat status = {};
    const std::string part = PartOfAge(path_, age);
    if (stat(part.c_str(), &status) == 0) old_bytes -= status.st_size;
    if (age > 0 && (old_bytes < 0 || age == kOldestPart)) unlink(part.c_str());
  }
  int error = 0;
  for (int age = kOldestPart; age > 0 && error == 0; --age) {
    if (rename(PartOfAge(path_, age - 1).c_str(), PartOfAge(path_, age).c_str()) != 0 &&
        errno != ENOENT)
      error = errno;
  }
  if (error == 0 && rename(temporary.c_str(), path_.c_str()) != 0) error = errno;
  if (error != 0) return close(fd), unlink(temporary.c_str()), error;
  fd_.Reset(fd);
  is_locked_ = is_locked;
  written_ = committed_ = 0;
  return 0;
}

void GrowingFile::DeleteOldParts() const {
  for (int age = 1; age <= kOldestPart; ++age) unlink(PartOfAge(path_, age).c_str());
}

int GrowingFile::Descriptor() {
  int fd = fd_.get();
  if (fd < 0) {
    is_locked_ = false;
    // Opening a pipe that has lost its reader would wait for ever.
    if (!fd_.ResetToSameFile(open(path_.c_str(), kAppendFlags | O_NONBLOCK)))
      return errno = EBADF, -1;
    fd = fd_.get();
  }
  // A process that was forked from the last writer may hold the lock for a moment longer.
  is_locked_ = is_locked_ || TryLockFile(fd);
  return fd;
}

void GrowingFile::Write(std::string_view bytes) {
  if (error_ != 0 || bytes.empty()) return;
  written_ += static_cast<off_t>(bytes.size());
  if (!support::QuietWriteAll(Descriptor(), bytes)) error_ = errno;
}

int GrowingFile::Commit() {
  const int error = error_;
  if (error == 0) committed_ = written_;
  Abandon();
  return error;
}

void GrowingFile::Abandon() {
  if (written_ != committed_ && ftruncate(Descriptor(), committed_) != 0) is_torn_ = true;
  written_ = committed_;
  if (!is_torn_) error_ = 0;
  if (is_torn_ && error_ == 0) error_ = ESPIPE;
}

}  // namespace keyway::profiler::internal
