#include "keyway/dispatcher/key_guards.h"

#include <utility>

#include "keyway/dispatcher/internal/key_guard.h"
#include "keyway/dispatcher/internal/state.h"

namespace keyway::internal {

void KeyGuard::EndOutOfOrder() noexcept {
  // The newer guards are taken off the list, which reverses them, and then made again in order.
  KeyGuard*& list = thread_context.newest_guard;
  KeyGuard* newer = nullptr;
  while (list != this && list != nullptr) {
    KeyGuard* const guard = std::exchange(list, list->older_);
    guard->Undo();
    guard->older_ = std::exchange(newer, guard);
  }
  if (list == this) {
    list = older_;
    Undo();
  }
  while (newer != nullptr) {
    KeyGuard* const guard = std::exchange(newer, newer->older_);
    guard->older_ = std::exchange(list, guard);
    guard->Apply();
  }
}

}  // namespace keyway::internal
