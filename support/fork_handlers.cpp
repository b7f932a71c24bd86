#include "keyway/support/fork_handlers.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>

#include "absl/base/thread_annotations.h"
#include "keyway/support/mutex.h"

namespace keyway::support {
namespace {

constexpr auto kStageCount = static_cast<std::size_t>(ForkStage::kCount);

std::array<std::atomic<const ForkHandlers*>, kStageCount> registered;

// `running` is a copy of `registered`, made when a fork begins. If a stage is registered in the
// middle of a fork, its handlers must not be asked to release a lock that they never took.
Mutex fork_mutex;
std::array<const ForkHandlers*, kStageCount> running ABSL_GUARDED_BY(fork_mutex);

void RunAll(void (*ForkHandlers::*which)()) ABSL_EXCLUSIVE_LOCKS_REQUIRED(fork_mutex) {
  for (const ForkHandlers* handlers : running) {
    if (handlers != nullptr && handlers->*which != nullptr) (handlers->*which)();
  }
}

void Before() ABSL_EXCLUSIVE_LOCK_FUNCTION(fork_mutex) {
  fork_mutex.lock();
  for (std::size_t i = 0; i < kStageCount; ++i) running[i] = registered[i];
  RunAll(&ForkHandlers::before);
}

template <void (*ForkHandlers::*kWhich)()>
void After() ABSL_UNLOCK_FUNCTION(fork_mutex) {
  RunAll(kWhich);
  fork_mutex.unlock();
}

}  // namespace

void SetForkHandlers(ForkStage stage, const ForkHandlers& handlers) {
  [[maybe_unused]] static const int kInstalled =
      pthread_atfork(&Before, &After<&ForkHandlers::in_parent>, &After<&ForkHandlers::in_child>);
  registered[static_cast<std::size_t>(stage)] = &handlers;
}

}  // namespace keyway::support
