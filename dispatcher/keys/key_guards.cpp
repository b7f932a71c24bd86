#include "keyway/dispatcher/key_guards.h"

#include <utility>

#include "keyway/dispatcher/keys/key_guard.h"
#include "keyway/dispatcher/keys/state.h"

namespace keyway::internal {

void KeyGuard::EndOutOfOrder() noexcept {
  // Undo the guards that are newer than this one, then undo this one, and then apply the newer ones
  // again, oldest first. Moving them to `newer` reverses the list into that order.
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
