#include "keyway/dispatcher/debug/trace_output.h"

#include <fcntl.h>
#include <limits.h>  // NOLINT(modernize-deprecated-headers): for PIPE_BUF.
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>

#include "keyway/dispatcher/error.h"
#include "keyway/support/concat.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

// How long a reader may leave a pipe full before lines are dropped.
constexpr int kPatienceMs = 2000;

int OpenToAppend(const std::string& path) {
  // Without O_NONBLOCK, a FIFO that nobody reads would hang the program here.
  return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
}

}  // namespace

TraceOutput::TraceOutput(const std::string& path) {
  if (!path.empty()) {
    if (!file_.Reset(OpenToAppend(path))) {
      const int error = errno;
      throw Error(support::Concat("cannot open '", support::Printable(path),
                                  "': ", support::ErrorText(error)));
    }
    std::array<char, PATH_MAX> absolute;
    path_ = realpath(path.c_str(), absolute.data()) != nullptr ? absolute.data() : path;
  }
  struct stat status = {};
  // If stderr is closed, the next file that the program opens will reuse its descriptor. Disable
  // the output, so that the trace is not written into that file.
  is_closed_ = fstat(Descriptor(), &status) != 0;
  is_file_ = S_ISREG(status.st_mode);
}

int TraceOutput::Descriptor() {
  if (path_.empty()) return STDERR_FILENO;
  if (const int fd = file_.get(); fd >= 0) return fd;
  file_.ResetToSameFile(OpenToAppend(path_));
  return file_.get();
}

void TraceOutput::Write(std::string_view lines) {
  if (is_closed_) return;
  if (dropped_ > 0 &&
      WriteAll(support::Concat(mid_line_ ? "\n" : "", "keyway: the output was full; ", dropped_,
                               " dispatches are missing here\n"))) {
    dropped_ = 0;
  }
  if (dropped_ > 0 || !WriteAll(lines)) ++dropped_;
}

bool TraceOutput::WriteAll(std::string_view text) {
  const int fd = Descriptor();
  if (fd < 0) return false;
  while (!text.empty()) {
    pollfd output{fd, POLLOUT, 0};
    const int ready = poll(&output, 1, dropped_ == 0 ? kPatienceMs : 0);
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) return false;
    // A pipe that is ready takes PIPE_BUF bytes without blocking.
    const auto written = support::QuietWrite(fd, is_file_ ? text : text.substr(0, PIPE_BUF));
    if (written <= 0) return false;
    mid_line_ = text[written - 1] != '\n';
    text.remove_prefix(written);
  }
  return true;
}

}  // namespace keyway::internal
