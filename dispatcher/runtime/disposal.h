#ifndef KEYWAY_DISPATCHER_RUNTIME_DISPOSAL_H_
#define KEYWAY_DISPATCHER_RUNTIME_DISPOSAL_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

// Counts the calls inside a kernel that was wrapped in DestroyWhenRemoved, and destroys its state
// after the last. Once registered, the count itself is never freed, since a call may have found the
// kernel just before its removal.
class Disposal {
 public:
  // Makes `kernel` run through a new count.
  static std::unique_ptr<Disposal> Attach(Kernel& kernel, void (*destroy)(void* state));

  // These two keep a Library's list.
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
