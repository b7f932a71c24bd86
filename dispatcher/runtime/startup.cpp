#include "keyway/dispatcher/runtime/startup.h"

#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/runtime/second_copy.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/static_tls.h"

namespace keyway::internal {
namespace {

// This must not take a lock from locks.h, which would call StartRuntimeOnce again.
bool StartRuntime() {
  static constexpr support::ForkHandlers kHandlers = {&LockAllMutexes, &UnlockAllMutexes,
                                                      &UnlockAllMutexes};
  support::SetForkHandlers(support::ForkStage::kDispatcher, kHandlers);
  ReportOtherRuntimes();
  __atomic_store_n(&process_context.thread_context_offset,
                   support::FindStaticTlsOffset(&thread_context), __ATOMIC_RELAXED);
  return true;
}

}  // namespace

void StartRuntimeOnce() { [[maybe_unused]] static const bool started = StartRuntime(); }

}  // namespace keyway::internal
