// The writing side of statistics mode: all that runs on the program's own threads.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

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
//
// The usual start and end take no lock. Whatever ends out of order or on another thread takes the
// RecorderLock.
class ThreadStatistics {
 public:
  // The callbacks of statistics mode. They point at nothing that can be freed.
  static Callbacks MakeCallbacks();

  // The events that could not be counted.
  static LossCounts& Losses();
  // How many operators have been async because they overlapped others on their thread.
  static std::uint64_t InterleavedCount();

  // In the child of a fork, when it began, on the monotonic clock.
  static std::int64_t ForkedAtNs();

  // Counts the scopes that have ended but are still undecided. They are async, as they would be in
  // a session's snapshot. A reader calls this first, so that it misses no event that has ended.
  static void DecideAll();

  // Every ThreadStatistics is in one list, which starts at Newest() and continues through older().
  // Safe on any thread.
  static const ThreadStatistics* Newest();
  const ThreadStatistics* older() const { return older_; }

  // Null if this thread has had no such event. Safe on any thread.
  const Tally* FindTally(NameNumber name, bool is_async) const {
    return tallies_[is_async ? 1 : 0][name].load(std::memory_order_acquire);
  }

  // For a sampler, on any thread. The id is the operating system's, or zero while no thread has
  // this object. The other number changes whenever an event ends.
  std::int64_t thread_id() const { return thread_id_.get(); }
  std::uint64_t progress() const { return covered_ticks_.get(); }

  // An event that has begun and not ended, as another thread sees it.
  struct Running {
    NameNumber name;
    bool is_async;
    std::uint64_t start_ticks;
    std::uint64_t ticks_in_ended;      // The time of the events inside it that have ended.
    std::uint64_t ticks_in_namesakes;  // The part of its name's total that those have added.
  };
  // Safe on any thread. The thread goes on meanwhile, so the figures of an event that is just
  // beginning or ending may be stale.
  std::vector<Running> ReadRunning() const;

  // Writes the names of the nested events, innermost first, and returns how many fit. Only the
  // owning thread may call it.
  std::size_t ReadOpenNames(NameNumber* names, std::size_t capacity) const {
    std::size_t count = 0;
    for (const Open* open = innermost_; open != &root_ && count < capacity; open = open->outer) {
      if (open->place.get() == Place::kNested) names[count++] = open->name.get();
    }
    return count;
  }

  // Called when the thread exits, so that a later thread can use this object.
  void Release() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Called in the child of a fork, which counts from zero.
  static void ForgetAll() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

 private:
  enum class Place : unsigned char {
    kNowhere,         // The Open is free, or its event has ended.
    kNested,          // It is in the chain from `innermost_`.
    kDetached,        // It has left that chain, and will be async when it ends.
    kEndedElsewhere,  // It has ended on another thread, and has yet to be taken out of the chain.
  };

  // An open event. The start callback returns its address, which the end callback gets as `state`.
  // An Open is never constructed: it starts as zeroed pages.
  struct alignas(64) Open {
    SharedNumber start_ticks;
    SharedNumber covered_before;  // The value of `covered_ticks_` at the event's start.
    SharedNumber total_before;    // The tally's total at the event's start.
    Tally* tally;
    // The chain goes from `root_` through the nested events to `innermost_`, and on through the
    // free Opens. So the usual start and end change no link.
    Open* outer;
    Open* inner;
    ThreadStatistics* owner;
    Shared<NameNumber> name;
    Shared<Place> place;
    bool is_operator;
    // Whether its end must take the slow path, because an undecided scope may be waiting for it.
    bool is_watched;

    // The rest is used only under the RecorderLock.
    Open* next;  // Links `undecided_` or `returned_`.
    // The self time of the undecided scopes that its end on another thread showed to nest. The
    // owner has yet to add that time to `covered_ticks_`.
    std::uint64_t late_ticks;

    // A scope that ends before the events inside it is async, unless all of those go on to end on
    // other threads. Until that is known the scope is "undecided", and these fields describe it.
    Open* first_inside;  // The events that it waits for are the chain from this to `last_inside`.
    Open* last_inside;
    std::uint64_t end_ticks;
    std::uint64_t self_ticks;   // What it adds to its tally's `self`, if it nests.
    std::uint64_t total_ticks;  // The same for `total`.
  };

  // A thread gets its Opens a block at a time, and never gives them back.
  struct Block {
    std::array<Open, 127> opens;
    const Block* older;
  };

  // The end of an event on another thread looks at every undecided scope, so their number is
  // limited. Past the limit, a scope is taken to be async at once.
  static constexpr std::size_t kMaxUndecided = 4096;

  template <TickSource kSource, bool kQuick>
  struct FastPath;
  static std::uint64_t StartAny(const Event& event);
  static void EndAny(std::uint64_t state, std::uint64_t ticks) noexcept;

  // This thread's ThreadStatistics, which is made on first use. If that fails, returns null and
  // counts a loss.
  static ThreadStatistics* Attach();
  // The tally for a name, which is also made on first use, and fails in the same way.
  Tally* TallyOf(NameNumber name, bool is_async);

  // Adds free Opens to the chain. If that fails, returns false and counts a loss.
  bool FindFreeOpens();

  // Returns the event's state. The chain must have a free Open.
  std::uint64_t Push(const Event& event, NameNumber name, Tally& tally, std::uint64_t ticks);
  // An event lasts at least as long as its children, even if the cycle counter has gone backwards.
  std::uint64_t EarliestEnd(const Open& open) const {
    return open.start_ticks.get() + (covered_ticks_.get() - open.covered_before.get());
  }
  void Pop(Open& open, std::uint64_t elapsed, std::uint64_t self);
  void Free(Open& open);
  void CountAsync(NameNumber name, std::uint64_t ticks);

  // The slow paths. `counter` is the calling thread's ThreadStatistics, whose tallies it may write.
  void EndHere(Open& open, std::uint64_t ticks) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void EndElsewhere(Open& open, std::uint64_t ticks, ThreadStatistics* counter)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Detaches the events that are open inside an operator which is ending.
  void DetachInside(Open& op) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Takes an event out of the chain of nested events.
  void Unlink(Open& open, Place place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void LeaveUndecided(Open& scope, std::uint64_t ticks)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Counts the undecided scope that `link` points to, and takes it off the list.
  void Decide(Open*& link, bool nests, ThreadStatistics* counter)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Counts as async each undecided scope that waits for an event which began from `from` to `to`.
  void DecideAsync(std::uint64_t from, std::uint64_t to, ThreadStatistics* counter)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Gives an Open whose event has been counted back to the owning thread.
  void Return(Open& open) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void FreeReturned() ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Only the owning thread changes these two, so they need no lock.
  Open* innermost_ = &root_;
  // How much of this thread's time has been inside events that have ended. Its growth during an
  // event is the time of that event's children.
  SharedNumber covered_ticks_;

  // Stored with release by the owning thread, and loaded with acquire by ReadRunning.
  std::atomic<const Block*> newest_block_{nullptr};
  ThreadStatistics* older_ = nullptr;
  Shared<std::int64_t> thread_id_;
  ThreadStatistics* next_idle_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  Open* undecided_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;  // The latest to have ended is first.
  std::size_t undecided_count_ ABSL_GUARDED_BY(recorder_mutex) = 0;
  Open* returned_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  // Set in the child of a fork. The events that are open here are the parent's to count.
  bool is_forgotten_ = false;
  // These have no initialisers, so that their zeroed pages stay untouched until they are needed.
  Open root_;
  std::array<std::array<std::atomic<Tally*>, kNameNumberLimit>, 2> tallies_;  // [is_async][name]
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_STATISTICS_H_
