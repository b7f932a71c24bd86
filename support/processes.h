#ifndef KEYWAY_SUPPORT_PROCESSES_H_
#define KEYWAY_SUPPORT_PROCESSES_H_

#include <sys/types.h>

namespace keyway::support {

// Whether the process has ended, even if its parent has yet to reap it. It may allocate.
bool HasEnded(pid_t process);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_PROCESSES_H_
