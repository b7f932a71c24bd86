// The writing side of statistics mode: all that runs on the program's own threads.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/tally.h"

namespace keyway::profiler::internal {

// One thread's tallies and open events. It is never freed. When its thread ends, the next new
// thread goes on counting in it, so memory depends only on how many threads there are at once.
//
// Events nest by the same rules as in a session. An event that ends out of order or on another
// thread is async: it goes to a separate tally and has no self time, and its children count as
// children of its parent.
class ThreadStatistics {
 public:
  // The callbacks of statistics mode. They point at nothing that can be freed.
  static Callbacks MakeCallbacks();

  // The events that could not be counted.
  static LossCounts& Losses();

  // Every ThreadStatistics is in one list, which starts at Newest() and continues through older().
  // Safe on any thread.
  static const ThreadStatistics* Newest();
  const ThreadStatistics* older() const { return older_; }

  // Null if this thread has had no such event. Safe on any thread.
  const Tally* FindTally(NameNumber name, bool is_async) const {
    return tallies_[is_async ? 1 : 0][name].load(std::memory_order_acquire);
  }

  // Called when the thread exits, so that a later thread can use this object.
  void Release() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Called in the child of a fork, which counts from zero.
  static void ForgetAll() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

 private:
  // If more events than this are open on a thread, the extra ones are counted as async.
  static constexpr std::size_t kMaxOpen = 1024;

  // An open event. The start callback returns its address, which the end callback gets as `state`.
  struct alignas(64) Open {
    std::uint64_t start_ticks;
    std::uint64_t covered_before;  // The value of `covered_ticks_` at the event's start.
    std::uint64_t total_before;    // The tally's total at the event's start.
    Tally* tally;
    Open* outer;  // The enclosing event or, in the free list, the next free Open.
    Open* inner;  // The event directly inside this one. Stale if this is `innermost_`.
    ThreadStatistics* owner;
    NameNumber name;
    bool is_operator;
    bool is_nested;  // Whether it is in the chain from `innermost_`.
    // Set with release by another thread that ends the event. The owner loads it with acquire, and
    // then frees this Open.
    std::atomic<bool> has_ended_elsewhere;
  };

  template <TickSource kSource, bool kQuick>
  static std::uint64_t StartQuickly(const Event& event, void* context);
  template <TickSource kSource, bool kQuick>
  static void EndQuickly(const Event& event, void* context, std::uint64_t state);
  static std::uint64_t StartAny(const Event& event);
  static void EndAny(const Event& event, std::uint64_t state, std::uint64_t ticks);

  // This thread's ThreadStatistics, which is made on first use. If that fails, returns null and
  // counts a loss.
  static ThreadStatistics* Attach();
  // The tally for a name, which is also made on first use, and fails in the same way.
  Tally* TallyOf(NameNumber name, bool is_async);

  Open& Push(NameNumber name, bool is_operator, Tally& tally);
  // An event lasts at least as long as its children, even if the cycle counter has gone backwards.
  std::uint64_t EarliestEnd(const Open& open) const {
    return open.start_ticks + (covered_ticks_ - open.covered_before);
  }
  void Pop(Open& open, std::uint64_t ticks);
  void CountAsync(NameNumber name, std::uint64_t ticks);
  void EndOutOfOrder(Open& open, std::uint64_t ticks);
  // Takes an event out of the chain of nested events, which makes it async.
  void Unnest(Open& open);
  void Free(Open& open);
  void FreeThoseEndedElsewhere();

  // Only the owning thread uses these four, so they need no lock.
  Open* innermost_ = &root_;
  Open* free_ = nullptr;
  // How much of this thread's time has been inside events that have ended. Its growth during an
  // event is the time of that event's children.
  std::uint64_t covered_ticks_ = 0;
  std::size_t used_ = 0;  // How many of `open_` have been used. The rest are untouched pages.
  const ThreadStatistics* older_ = nullptr;
  ThreadStatistics* next_idle_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  std::atomic<bool> has_ends_from_elsewhere_{false};
  // These have no initialisers, so that their zeroed pages stay untouched until they are needed.
  Open root_;
  std::array<std::array<std::atomic<Tally*>, kNameNumberLimit>, 2> tallies_;  // [is_async][name]
  std::array<Open, kMaxOpen> open_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
