#ifndef KEYWAY_SUPPORT_QUIET_WRITE_H_
#define KEYWAY_SUPPORT_QUIET_WRITE_H_

#include <sys/types.h>

#include <string_view>

namespace keyway::support {

// write(2), except that it is not interrupted, and that a closed pipe or the file size limit gives
// an error alone, without the signal that would end the program. Safe on any thread.
ssize_t QuietWrite(int fd, std::string_view bytes);

// QuietWrite until all is written. Returns false, with errno set, if that fails.
bool QuietWriteAll(int fd, std::string_view bytes);

// The same for `text` and a newline. It does not allocate, so it can report running out of memory.
bool QuietWriteLine(int fd, std::string_view text);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_QUIET_WRITE_H_
