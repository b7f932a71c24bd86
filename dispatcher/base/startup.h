// The dispatcher's start-up. There is no static constructor, since a program may register operators
// from its own static constructors, which could run first. Instead, every first use of the
// dispatcher takes one of the locks in locks.h, and asking for a lock starts the runtime.

#ifndef KEYWAY_DISPATCHER_BASE_STARTUP_H_
#define KEYWAY_DISPATCHER_BASE_STARTUP_H_

namespace keyway::internal {

// The first call installs the fork handlers, and warns if the process has a second copy of the
// runtime. Other threads wait for that call to finish.
void StartRuntimeOnce();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_BASE_STARTUP_H_
