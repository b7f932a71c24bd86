// The writing side of statistics mode: all that runs on the program's own threads.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/tally.h"

namespace keyway::profiler::internal {

// One thread's tallies and open events. It is never freed. When its thread ends, the next new
// thread goes on counting in it, so memory depends only on how many threads there are at once.
//
// Events nest by the rules of a session. One that ends out of order or on another thread is async:
// it has a tally of its own and no self time, and its children count towards its parent.
class ThreadStatistics {
 public:
  // They point at nothing that can go away.
  static Callbacks MakeCallbacks();

  // The events that could not be counted.
  static LossCounts& Losses();

  // The newest of all that have been made, and the one that was made before this. Safe on any
  // thread.
  static const ThreadStatistics* Newest();
  const ThreadStatistics* older() const { return older_; }

  // Null if this thread has had no such event. Safe on any thread.
  const Tally* FindTally(NameNumber name, bool is_async) const {
    return tallies_[is_async ? 1 : 0][name].load(std::memory_order_acquire);
  }

  // Under the RecorderLock. The first is for a thread that is ending. The second is for the child
  // of a fork, which counts from zero.
  void Release() noexcept;
  static void ForgetAll() noexcept;

 private:
  // Any more events that are open at once on a thread are counted as async.
  static constexpr std::size_t kMaxOpen = 1024;

  // An open event. Its address is the state that its end is given.
  struct alignas(64) Open {
    std::uint64_t start_ticks;
    // What `covered_ticks_` and the tally's total were at its start.
    std::uint64_t covered_before;
    std::uint64_t total_before;
    Tally* tally;
    Open* outer;  // Or the next free one.
    Open* inner;
    ThreadStatistics* owner;
    NameNumber name;
    bool is_operator;
    bool is_nested;  // Whether it is in the chain from `innermost_`.
    // Stored with release by the thread that ended it, and loaded with acquire by its own.
    std::atomic<bool> has_ended_elsewhere;
  };

  template <TickSource kSource, bool kQuick>
  static std::uint64_t StartQuickly(const Event& event, void* context);
  template <TickSource kSource, bool kQuick>
  static void EndQuickly(const Event& event, void* context, std::uint64_t state);
  static std::uint64_t StartAny(const Event& event);
  static void EndAny(const Event& event, std::uint64_t state, std::uint64_t ticks);

  // This thread's. Null if there can be none, which is then counted as a loss.
  static ThreadStatistics* Attach();
  // Likewise.
  Tally* TallyOf(NameNumber name, bool is_async);

  Open& Push(NameNumber name, bool is_operator, Tally& tally);
  // An event lasts at least as long as its children, even if the counter has gone back.
  std::uint64_t EarliestEnd(const Open& open) const {
    return open.start_ticks + (covered_ticks_ - open.covered_before);
  }
  void Pop(Open& open, std::uint64_t ticks);
  void CountAsync(NameNumber name, std::uint64_t ticks);
  void EndOutOfOrder(Open& open, std::uint64_t ticks);
  void Unnest(Open& open);
  void Free(Open& open);
  void FreeThoseEndedElsewhere();

  Open* innermost_ = &root_;
  Open* free_ = nullptr;
  // The time of this thread that has been inside some event that has ended. What it grows by during
  // an event is the time of that event's children.
  std::uint64_t covered_ticks_ = 0;
  std::size_t used_ = 0;  // Of `open_`. The rest has never been touched.
  const ThreadStatistics* older_ = nullptr;
  ThreadStatistics* next_idle_ = nullptr;
  std::atomic<bool> has_ends_from_elsewhere_{false};
  // These start as zeroed pages.
  Open root_;
  std::array<std::array<std::atomic<Tally*>, kNameNumberLimit>, 2> tallies_;
  std::array<Open, kMaxOpen> open_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
