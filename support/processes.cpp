#include "keyway/support/processes.h"

#include <cerrno>
#include <csignal>
#include <fstream>
#include <string>

namespace keyway::support {

bool HasEnded(pid_t process) {
  if (kill(process, 0) != 0) return errno == ESRCH;
  // A process whose first thread has exited looks like a zombie too, but it has other threads.
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  bool is_zombie = false;
  for (std::string line; std::getline(status, line);) {
    is_zombie |= line.rfind("State:\tZ", 0) == 0;
    if (line == "Threads:\t1") return is_zombie;
  }
  return false;
}

}  // namespace keyway::support
