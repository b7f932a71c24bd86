#include "keyway/dispatcher/thread_state.h"

#include <cstdint>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/keys/state.h"

namespace keyway::internal {

bool HandOver::is_wanted = false;

void HandOver::Begin() noexcept {
  const PairList list = ProcessPairs();
  version = list.version;
  for (const Subscription* each : list.all()) {
    IfStillRegistered(*each, version, ThisThread(), [&](const Callbacks& pair) {
      states[size] = pair.hand_over != nullptr ? pair.hand_over(pair.context) : 0;
      if (states[size] != 0) pairs[size++] = each;
    });
  }
}

void HandOver::TakeOver(bool begins) const noexcept {
  for (int i = 0; i < size; ++i) {
    IfStillRegistered(*pairs[i], version, ThisThread(), [&](const Callbacks& pair) {
      pair.take_over(pair.context, states[i], begins);
    });
  }
}

void SharedCallbacks::AddOwner(const ThreadCallbacks& list) noexcept { ++list.owners; }

void SharedCallbacks::Release() noexcept {
  if (--list_->owners == 0) delete list_;
}

}  // namespace keyway::internal
