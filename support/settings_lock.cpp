#include "keyway/support/settings_lock.h"

#include "keyway/support/fork_handlers.h"
#include "keyway/support/mutex.h"

namespace keyway::support {
namespace {

Mutex mutex;

}  // namespace

Mutex& SettingsMutex() {
  HoldAcrossForks<mutex>(ForkStage::kSettings);
  return mutex;
}

}  // namespace keyway::support
