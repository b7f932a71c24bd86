#include "keyway/support/quiet_write.h"

#include <poll.h>
#include <pthread.h>
#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <string_view>

namespace keyway::support {

ssize_t QuietWrite(int fd, std::string_view bytes) {
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  sigset_t previous;
  pthread_sigmask(SIG_BLOCK, &fatal, &previous);

  ssize_t written = 0;
  do {
    written = write(fd, bytes.data(), bytes.size());
  } while (written < 0 && errno == EINTR);

  const int error = errno;
  if (written < 0 && (error == EPIPE || error == EFBIG)) {
    const timespec now = {};
    sigtimedwait(&fatal, nullptr, &now);  // Discards the signal that the write raised.
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  errno = error;
  return written;
}

bool QuietWriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = QuietWrite(fd, bytes);
    // The program may have made a descriptor that it shares with us non-blocking.
    pollfd output{fd, POLLOUT, 0};
    if (written < 0 && errno == EAGAIN && (poll(&output, 1, -1) >= 0 || errno == EINTR)) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

bool QuietWriteLine(int fd, std::string_view text) {
  // One write where it fits, so that the lines of several processes do not mix.
  std::array<char, 1024> line;
  if (text.size() >= line.size()) return QuietWriteAll(fd, text) && QuietWriteAll(fd, "\n");
  line[text.copy(line.data(), text.size())] = '\n';
  return QuietWriteAll(fd, {line.data(), text.size() + 1});
}

}  // namespace keyway::support
