#include "keyway/dispatcher/thread_state.h"

#include <atomic>
#include <cstddef>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/runtime/observer.h"
#include "keyway/dispatcher/runtime/process_state.h"

namespace keyway::internal {
namespace {

// Calls `visit(pair, place)` for each pair that has both `hand_over` and `take_over`. `place` is
// the pair's index in HandOver::states.
template <class Visit>
void ForEachFollower(const CallbackList& list, Visit visit) {
  int place = 0;
  for (std::size_t i = 0; i < list.size && place < HandOver::kMaxPairs; ++i) {
    const Callbacks& pair = list.callbacks[i];
    if (pair.hand_over != nullptr && pair.take_over != nullptr) visit(pair, place++);
  }
}

}  // namespace

void HandOver::Begin() noexcept {
  const CallbackList* const current = process_callbacks.load(std::memory_order_acquire);
  ForEachFollower(*current, [&](const Callbacks& pair, int place) {
    states[place] = pair.hand_over(pair.context);
    if (states[place] != 0) list = current;
  });
}

void HandOver::TakeOver(bool begins) const noexcept {
  ForEachFollower(*list, [&](const Callbacks& pair, int place) {
    if (states[place] != 0) pair.take_over(pair.context, states[place], begins);
  });
}

}  // namespace keyway::internal
