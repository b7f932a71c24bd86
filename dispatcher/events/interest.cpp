#include "keyway/dispatcher/interest.h"

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/events/interest_hook.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/support/helper_thread.h"
#include "keyway/support/mutex.h"

namespace keyway {
namespace internal {
namespace {

// How many pairs from AddThreadCallbacks, over all threads, want each thing. A pair counts even
// while its gate is down.
std::atomic<int> threads_want_events{0};
std::atomic<int> threads_want_inputs{0};
std::atomic<int> threads_want_stacks{0};

Interest InterestOf(const Callbacks& pair) {
  const bool events = pair.operators || pair.scopes || pair.graphs;
  return {events, pair.operators && pair.reads_inputs, events && pair.reads_stacks};
}

struct Listener {
  std::function<void(Interest)> on_change;
  Interest last_told;
};

std::list<Listener>& Listeners() ABSL_EXCLUSIVE_LOCKS_REQUIRED(InterestMutex()) {
  static absl::NoDestructor<std::list<Listener>> listeners;
  return *listeners;
}

}  // namespace

void NotifyInterestWatches() noexcept {
  const support::MutexLock lock(InterestMutex());
  const Interest now = CurrentInterest();
  for (Listener& listener : Listeners()) {
    if (std::exchange(listener.last_told, now) != now) listener.on_change(now);
  }
}

void CountThreadCallbacks(const Callbacks& pair, int change) noexcept {
  const Interest wanted = InterestOf(pair);
  if (wanted.events) threads_want_events += change;
  if (wanted.inputs) threads_want_inputs += change;
  if (wanted.stacks) threads_want_stacks += change;
  NotifyInterestWatches();
}

}  // namespace internal

Interest CurrentInterest() noexcept {
  Interest all{internal::threads_want_events > 0, internal::threads_want_inputs > 0,
               internal::threads_want_stacks > 0};
  const internal::PairList list = internal::ProcessPairs();
  for (const internal::Subscription* each : list.all()) {
    IfStillRegistered(*each, list.version, internal::ThisThread(), [&](const Callbacks& pair) {
      const Interest one = internal::IsGateUp(pair) ? internal::InterestOf(pair) : Interest();
      all = {all.events || one.events, all.inputs || one.inputs, all.stacks || one.stacks};
    });
  }
  return all;
}

class InterestWatch::Impl {
 public:
  explicit Impl(std::function<void(Interest)> on_change) {
    const support::MutexLock lock(internal::InterestMutex());
    auto& listeners = internal::Listeners();
    listener_ = listeners.insert(listeners.end(), {std::move(on_change), CurrentInterest()});
    listener_->on_change(listener_->last_told);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    const support::MutexLock lock(internal::InterestMutex());
    internal::Listeners().erase(listener_);
  }

 private:
  support::Bell bell_;
  support::HelperThread poller_{"interest", bell_, &internal::NotifyInterestWatches};
  std::list<internal::Listener>::iterator listener_;
};

InterestWatch::InterestWatch(std::function<void(Interest)> on_change)
    : impl_(std::make_unique<Impl>(std::move(on_change))) {}

InterestWatch::~InterestWatch() = default;

}  // namespace keyway
