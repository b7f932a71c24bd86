#include "keyway/dispatcher/base/startup.h"

#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/base/second_copy.h"
#include "keyway/support/fork_handlers.h"

namespace keyway::internal {
namespace {

void BeforeFork() {
  LockAllMutexes();
  NoteForkingThread();
}

void AfterForkInChild() {
  ForgetOtherThreadsPins();
  UnlockAllMutexes();
}

// This must not take a lock from locks.h, which would call StartRuntimeOnce again.
bool StartRuntime() {
  static constexpr support::ForkHandlers kHandlers = {&BeforeFork, &UnlockAllMutexes,
                                                      &AfterForkInChild};
  support::SetForkHandlers(support::ForkStage::kDispatcher, kHandlers);
  ReportOtherRuntimes();
  return true;
}

}  // namespace

void StartRuntimeOnce() { [[maybe_unused]] static const bool started = StartRuntime(); }

}  // namespace keyway::internal
