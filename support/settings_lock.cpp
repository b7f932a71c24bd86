#include "keyway/support/settings_lock.h"

#include <mutex>

#include "keyway/support/fork_handlers.h"

namespace keyway::support {

std::unique_lock<std::mutex> LockSettings() {
  static std::mutex mutex;
  static constexpr ForkHandlers kHandlers = {[] { mutex.lock(); }, [] { mutex.unlock(); },
                                             [] { mutex.unlock(); }};
  SetForkHandlers(ForkStage::kSettings, kHandlers);
  return std::unique_lock(mutex);
}

}  // namespace keyway::support
