#ifndef KEYWAY_DISPATCHER_RUNTIME_DISPOSAL_H_
#define KEYWAY_DISPATCHER_RUNTIME_DISPOSAL_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

// Counts the calls running in a kernel that was wrapped in DestroyWhenRemoved, and destroys the
// kernel's state once it has been removed and the last call has left. A registered Disposal is
// itself never freed, since a call may have found the kernel just before its removal.
class Disposal {
 public:
  // Wraps `kernel`'s boxed entry point, so that a new Disposal counts its calls.
  static std::unique_ptr<Disposal> Attach(Kernel& kernel, void (*destroy)(void* state));

  // Each Library keeps a linked list of its Disposals. RemoveAll is called once their kernels have
  // been unregistered.
  void AddTo(Disposal*& list);
  static void RemoveAll(Disposal* list);

 private:
  static void Run(const KernelCode& code, Frame& frame, KeySet keys);
  void Leave();

  KernelCode original_;
  void (*destroy_)(void* state) = nullptr;
  // One for the registration, and one for each call. Once it is zero it stays so.
  std::atomic<std::size_t> users_{1};
  Disposal* next_ = nullptr;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_DISPOSAL_H_
