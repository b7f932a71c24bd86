// Tells a runtime that raises external events what is wanted of it, so that it can gather no more
// than that, and unhook itself altogether while nobody watches.

#ifndef KEYWAY_DISPATCHER_INTEREST_H_
#define KEYWAY_DISPATCHER_INTEREST_H_

#include <functional>
#include <memory>

namespace keyway {

// What the callbacks of the process, or those of any thread, want at one moment.
struct Interest {
  bool events = false;
  bool inputs = false;
  bool stacks = false;

  friend bool operator==(Interest a, Interest b) {
    return a.events == b.events && a.inputs == b.inputs && a.stacks == b.stacks;
  }
  friend bool operator!=(Interest a, Interest b) { return !(a == b); }
};

// It takes no lock, and a few loads for each registered pair. Safe on any thread.
Interest CurrentInterest() noexcept;

// Calls `on_change` with the current interest, and again after each change, for as long as it
// lives.
//
// When callbacks are added or removed, the call is made by that thread before it goes on, so a
// session misses no event. A gate, such as a USDT probe's semaphore, changes without notice, so a
// helper thread looks at the gates ten times a second. Calls never overlap. `on_change` must not
// throw, add or remove callbacks, make or destroy a watch, or fork.
class [[nodiscard]] InterestWatch {
 public:
  explicit InterestWatch(std::function<void(Interest)> on_change);
  InterestWatch(const InterestWatch&) = delete;
  InterestWatch& operator=(const InterestWatch&) = delete;
  ~InterestWatch();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_INTEREST_H_
