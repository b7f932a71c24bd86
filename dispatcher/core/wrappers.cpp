#include "keyway/dispatcher/core/wrappers.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/dispatch.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/support/mutex.h"

namespace keyway::internal {
namespace {

using Stage = StatefulKernel::Stage;

// The remover calls this, and so does each call that leaves afterwards. The lock orders them, so
// the last one finds no pin.
[[gnu::cold, gnu::noinline]] void DestroyIfUnused(const StatefulKernel& kernel) {
  void* state = nullptr;
  {
    const support::MutexLock lock(RegistryMutex());
    if (kernel.stage != Stage::kAwaitsLastCall || kernel.life.IsPinned()) return;
    kernel.stage = Stage::kFree;
    state = kernel.state;
  }
  kernel.destroy(state);
}

[[gnu::always_inline]] inline void RunUnwrapped(const Kernel& kernel, Frame& frame, KeySet keys) {
  // The highest key is a backend if no key is a layer.
  if (kernel.kind == Kernel::Kind::kFallback && (keys - KeySet::Backends()).empty())
    NoteReroute(frame, keys, /*falls_back=*/true);
  kernel.unwrapped(kernel, frame, keys);
}

void RunWrapped(const KernelCode& code, Frame& frame, KeySet keys) {
  if (!RunUnlessRemoved(static_cast<const Kernel&>(code), frame, keys))
    DispatchUnderLock(frame, Entrance::kRetry, keys);
}

}  // namespace

// Calls run this, though the file is compiled for size.
[[gnu::flatten]] bool RunUnlessRemoved(const Kernel& kernel, Frame& frame, KeySet keys) {
  if (kernel.destroy == nullptr) return RunUnwrapped(kernel, frame, keys), true;
  const auto& stateful = static_cast<const StatefulKernel&>(kernel);
  const absl::Cleanup after_unpinning = [&stateful] {
    if (!stateful.life.is_live()) DestroyIfUnused(stateful);
  };
  const Pin pin(stateful.life, ThisThread().pins, Pin::kLasting);
  if (!stateful.life.is_live()) return false;
  RunUnwrapped(kernel, frame, keys);
  return true;
}

void Wrap(Kernel& kernel, Place place) {
  const bool is_backends_fallback =
      kernel.kind == Kernel::Kind::kFallback && KeyAt(place.key).is_backend();
  if (is_backends_fallback || kernel.destroy != nullptr) kernel.boxed = &RunWrapped;
}

const Kernel& AdoptState(Kernel& kernel, Place place, StatefulKernel*& of_operator,
                         StatefulKernel*& of_library) {
  StatefulKernel* record = of_operator;
  while (record != nullptr &&
         !(record->stage == Stage::kFree && record->place == place && record->HasCodeOf(kernel))) {
    record = record->next_of_operator;
  }
  if (record == nullptr) {
    record = of_operator =
        new StatefulKernel{kernel, place, Retirable(), Stage::kFree, of_operator, nullptr};
  }
  record->state = kernel.state;
  record->stage = Stage::kRegistered;
  record->next_of_library = std::exchange(of_library, record);
  record->life.Revive();
  kernel.destroy = nullptr;
  return *record;
}

void RetireAll(StatefulKernel* of_library) {
  if (of_library == nullptr) return;
  for (StatefulKernel* each = of_library; each != nullptr; each = each->next_of_library)
    each->life.Retire();
  FlushPins(ThisThread().pins);
  while (of_library != nullptr) {
    const StatefulKernel& kernel = *std::exchange(of_library, of_library->next_of_library);
    // This thread's own pin may belong to a fiber that is now leaving the kernel on another thread.
    if (kernel.life.IsPinned()) FlushPins(nullptr);
    {
      const support::MutexLock lock(RegistryMutex());
      kernel.stage = Stage::kAwaitsLastCall;
    }
    DestroyIfUnused(kernel);
  }
}

}  // namespace keyway::internal
