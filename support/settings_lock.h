#ifndef KEYWAY_SUPPORT_SETTINGS_LOCK_H_
#define KEYWAY_SUPPORT_SETTINGS_LOCK_H_

#include "absl/base/thread_annotations.h"
#include "keyway/support/mutex.h"

namespace keyway::support {

// Guards the profiler's process-wide settings, such as its FLOP formulas and its signal handlers.
// Mark such a setting ABSL_GUARDED_BY(support::SettingsMutex()). Recording an event never takes
// this mutex. It is usable before main and after it, and is unlocked in the child of a fork.
Mutex& SettingsMutex();

// Holds SettingsMutex() for as long as the result lives. The body is exempt from the analysis,
// which cannot follow a lock out of a function; callers are still checked.
[[nodiscard]] inline MutexLock LockSettings()
    ABSL_EXCLUSIVE_LOCK_FUNCTION(SettingsMutex()) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  return MutexLock(SettingsMutex());
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_SETTINGS_LOCK_H_
