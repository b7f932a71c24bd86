#include "keyway/profiler_plugin/output/growing_file.h"

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/quiet_write.h"

namespace keyway::profiler::internal {

GrowingFile::GrowingFile(const std::string& path)
    : fd_(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) {
  if (fd_ < 0) FailToWrite(path, errno);
}

GrowingFile::~GrowingFile() {
  const support::CancellationBlocked blocked;
  close(fd_);
}

void GrowingFile::Write(std::string_view bytes) {
  if (error_ != 0) return;
  written_ += static_cast<off_t>(bytes.size());
  if (!support::QuietWriteAll(fd_, bytes)) error_ = errno;
}

int GrowingFile::Commit() {
  const int error = error_;
  if (error == 0) committed_ = written_;
  Abandon();
  return error;
}

void GrowingFile::Abandon() {
  if (written_ != committed_ && ftruncate(fd_, committed_) != 0) is_torn_ = true;
  written_ = committed_;
  if (!is_torn_) error_ = 0;
  if (is_torn_ && error_ == 0) error_ = ESPIPE;
}

}  // namespace keyway::profiler::internal
