// keyway's one set of fork handlers. Handlers that are registered separately run in an order that
// depends on which part was used first, and could then take two locks in the wrong order.

#ifndef KEYWAY_SUPPORT_FORK_HANDLERS_H_
#define KEYWAY_SUPPORT_FORK_HANDLERS_H_

#include "absl/base/thread_annotations.h"
#include "keyway/support/mutex.h"

namespace keyway::support {

// The order in which the handlers run, both before a fork and after it. Code that holds one stage's
// lock may take a later stage's. In the child, a handler may use every earlier stage.
enum class ForkStage : unsigned char {
  kDispatcher,
  kSettings,
  kSymbols,
  kLoadedCode,
  kHelperThreadList,
  // The stages above allocate under their locks, and an allocator may call the recorder.
  kRecorder,
  kThreadLogs,
  kDevice,
  kCapture,
  kHelperThreads,
  kCount,
};

// Any of them may be null.
struct ForkHandlers {
  void (*before)();
  void (*in_parent)();
  void (*in_child)();
};

// Sets a stage's handlers, which must live for ever. Safe on any thread, and before main.
void SetForkHandlers(ForkStage stage, const ForkHandlers& handlers);

// Sets a stage's handlers to lock `kMutex` before a fork, and to unlock it in both processes
// afterwards. The child then never inherits the mutex locked by a thread that it does not have.
template <Mutex& kMutex>
void HoldAcrossForks(ForkStage stage) {
  struct Steps {
    static void Lock() ABSL_NO_THREAD_SAFETY_ANALYSIS { kMutex.lock(); }
    static void Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS { kMutex.unlock(); }
  };
  static constexpr ForkHandlers kHandlers = {&Steps::Lock, &Steps::Unlock, &Steps::Unlock};
  SetForkHandlers(stage, kHandlers);
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_FORK_HANDLERS_H_
