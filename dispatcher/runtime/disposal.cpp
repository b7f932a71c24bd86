#include "keyway/dispatcher/runtime/disposal.h"

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/dispatch.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

std::unique_ptr<Disposal> Disposal::Attach(Kernel& kernel, void (*destroy)(void* state)) {
  auto disposal = std::make_unique<Disposal>();
  disposal->original_ = static_cast<const KernelCode&>(kernel);
  disposal->destroy_ = destroy;
  kernel.boxed = &Run;
  kernel.disposal = disposal.get();
  return disposal;
}

void Disposal::AddTo(Disposal*& list) { next_ = std::exchange(list, this); }

void Disposal::RemoveAll(Disposal* list) {
  for (; list != nullptr; list = list->next_) list->Leave();
}

void Disposal::Run(const KernelCode& code, Frame& frame, KeySet keys) {
  Disposal& self = *static_cast<const Kernel&>(code).disposal;
  std::size_t users = self.users_.load(std::memory_order_relaxed);
  do {
    if (users == 0) return DispatchUnderLock(frame, Entrance::kRetry, keys);
  } while (!self.users_.compare_exchange_weak(users, users + 1, std::memory_order_relaxed));
  const absl::Cleanup leave = [&self] { self.Leave(); };
  self.original_.boxed(code, frame, keys);
}

void Disposal::Leave() {
  // The ordering makes every call's use of the state come before its destruction.
  if (users_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy_(original_.state);
}

}  // namespace keyway::internal
