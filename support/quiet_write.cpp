#include "keyway/support/quiet_write.h"

#include <pthread.h>
#include <sys/types.h>
#include <unistd.h>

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
    sigtimedwait(&fatal, nullptr, &now);  // Takes the pending signal away.
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  errno = error;
  return written;
}

bool QuietWriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = QuietWrite(fd, bytes);
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace keyway::support
