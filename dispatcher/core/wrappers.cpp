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

void RunWithState(const KernelCode& code, Frame& frame, KeySet keys) {
  const auto& kernel = static_cast<const StatefulKernel&>(code);
  {
    const absl::Cleanup after_unpinning = [&kernel] {
      if (!kernel.life.is_live()) DestroyIfUnused(kernel);
    };
    const Pin pin(kernel.life, ThisThread().pins, Pin::kLasting);
    if (kernel.life.is_live()) return kernel.unwrapped(code, frame, keys);
  }
  DispatchUnderLock(frame, Entrance::kRetry, keys);
}

void RunBackendsFallback(const KernelCode& code, Frame& frame, KeySet keys) {
  const auto& kernel = static_cast<const Kernel&>(code);
  NoteReroute(frame, keys, /*falls_back=*/true);
  (kernel.destroy != nullptr ? &RunWithState : kernel.unwrapped)(code, frame, keys);
}

}  // namespace

void Wrap(Kernel& kernel, Place place) {
  if (kernel.kind == Kernel::Kind::kFallback && KeyAt(place.key).is_backend()) {
    kernel.boxed = &RunBackendsFallback;
  } else if (kernel.destroy != nullptr) {
    kernel.boxed = &RunWithState;
  }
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
    {
      const support::MutexLock lock(RegistryMutex());
      kernel.stage = Stage::kAwaitsLastCall;
    }
    DestroyIfUnused(kernel);
  }
}

}  // namespace keyway::internal
