#include "keyway/dispatcher/runtime/locks.h"

#include <array>
#include <cstddef>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/runtime/second_copy.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/static_tls.h"

namespace keyway::internal {
namespace {

struct Mutexes;
Mutexes& AllMutexes();

struct Mutexes : std::array<std::mutex, static_cast<std::size_t>(Mutex::kCount)> {
  // Every use of the runtime begins with a lock, so this is where it starts up.
  Mutexes() {
    static constexpr support::ForkHandlers kHandlers = {&LockAll, &UnlockAll, &UnlockAll};
    support::SetForkHandlers(support::ForkStage::kDispatcher, kHandlers);
    ReportOtherRuntimes();
    __atomic_store_n(&process_context.thread_context_offset,
                     support::FindStaticTlsOffset(&thread_context), __ATOMIC_RELAXED);
  }

  static void LockAll() {
    for (std::mutex& mutex : AllMutexes()) mutex.lock();
  }
  static void UnlockAll() {
    for (std::mutex& mutex : AllMutexes()) mutex.unlock();
  }
};

Mutexes& AllMutexes() {
  static absl::NoDestructor<Mutexes> mutexes;
  return *mutexes;
}

}  // namespace

std::unique_lock<std::mutex> Lock(Mutex mutex) {
  return std::unique_lock(AllMutexes()[static_cast<std::size_t>(mutex)]);
}

}  // namespace keyway::internal
