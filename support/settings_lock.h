#ifndef KEYWAY_SUPPORT_SETTINGS_LOCK_H_
#define KEYWAY_SUPPORT_SETTINGS_LOCK_H_

#include <mutex>

namespace keyway::support {

// Guards the profiler's process-wide settings, such as its FLOP formulas and its signal handlers.
// No event takes it. It is usable before main and after it, and free in the child of a fork.
[[nodiscard]] std::unique_lock<std::mutex> LockSettings();

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_SETTINGS_LOCK_H_
