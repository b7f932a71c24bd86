#include "keyway/profiler_plugin/recorder/this_thread.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/support/fork_handlers.h"

namespace keyway::profiler::internal {
namespace {

pthread_key_t exit_key;

// The "first stack" is the one that the kernel made for the process. The main thread normally runs
// on it. But after a fork from another thread, the child's main thread runs on that thread's stack.
bool main_has_first_stack = true;
bool forker_has_first_stack = true;  // Passes the answer from BeforeFork to the child.

bool HasFirstStack() { return main_has_first_stack && syscall(SYS_gettid) == getpid(); }

// Estimates the range of this thread's stack, since the exact answer from pthread_getattr_np would
// allocate. The kernel puts the auxiliary vector's data at the top of the first stack, and libc
// puts a thread's control block at the top of any other.
StackRange OwnStack() {
  constexpr rlim_t kUsualSize = rlim_t{8} << 20;
  constexpr rlim_t kLargestSize = rlim_t{1} << 30;
  rlimit limit{kUsualSize, kUsualSize};
  getrlimit(RLIMIT_STACK, &limit);
  const bool is_first = HasFirstStack();
  const std::uintptr_t top = is_first ? getauxval(AT_RANDOM) : pthread_self();
  const std::uintptr_t size = limit.rlim_cur <= kLargestSize || is_first
                                  ? std::min(limit.rlim_cur, kLargestSize)
                                  : kUsualSize;
  return {top - size, size};
}

// Releases this thread's log in `slot`, if it has one.
void ReleaseLog(std::size_t slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  ThreadLogs& logs = ThisThreadsLogs::Get();
  logs.writable[slot] = &no_log;
  ThreadLog* const log = std::exchange(logs.held[slot], nullptr);
  if (log == nullptr) return;
  if (log->is_closed()) return log->OnThreadGone();
  log->thread = ThreadIdentity::Read();  // The thread may have been renamed since its first event.
  Recording::InSlot(slot).OnThreadGone(*log);
}

// The destructor of `exit_key`. It runs after those of all thread_local variables, and runs again
// if another key's destructor then makes an event.
void OnThreadExit(void* /*value*/) {
  const RecorderLock lock;
  for (std::size_t slot = 0; slot < kSlotCount; ++slot) ReleaseLog(slot);
  if (ThreadStatistics* const own = std::exchange(ThisThreadsLogs::Get().statistics, nullptr))
    own->Release();
}

// The fork already holds the lock, because ForkStage::kRecorder comes before this stage.
void BeforeFork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  forker_has_first_stack = HasFirstStack();
  // ForEachLog waits until no ring is reusing a chunk, so the child sees no half-changed log.
  for (std::size_t slot = 0; slot < kSlotCount; ++slot)
    Recording::InSlot(slot).ForEachLog([](const ThreadLog& /*log*/) {});
}

void OnForkInChild() {
  const RecorderLock lock;
  for (std::size_t slot = 0; slot < kSlotCount; ++slot) Recording::InSlot(slot).OnForkInChild();
  ThreadStatistics::ForgetAll();
  ThisThreadsLogs::Get().statistics = nullptr;
  main_has_first_stack = forker_has_first_stack;
  for (ThreadLog* log : ThisThreadsLogs::Get().held) {
    if (log != nullptr) log->thread = ThreadIdentity::Read();
  }
}

// libc keeps the values of the first 32 keys in the thread's control block, and allocates for any
// others. So `exit_key` is made early, before the program can have used up those 32.
[[gnu::constructor(101)]] void PrepareEarly() { PrepareThreads(); }

}  // namespace

void PrepareThreads() {
  [[maybe_unused]] static const int kOnce = [] {
    static constexpr support::ForkHandlers kHandlers = {&BeforeFork, nullptr, &OnForkInChild};
    support::SetForkHandlers(support::ForkStage::kThreadLogs, kHandlers);
    return pthread_key_create(&exit_key, &OnThreadExit);
  }();
}

std::atomic<void (*)()> on_thread_attached{nullptr};

void OnThreadAttached() noexcept {
  pthread_setspecific(exit_key, &ThisThreadsLogs::Get());
  if (const auto notify = on_thread_attached.load()) notify();
}

bool IsThisThreadWanted(std::size_t slot) noexcept {
  const TakeOverState& state = ThisThreadsLogs::Get().take_over[slot];
  return Recording::InSlot(slot).WantsThisThread(state.depth > 0 ? state.recording_id : 0);
}

ThreadLog* AttachLog(std::size_t slot, bool is_event,
                     RecorderLock::DuringFork during_fork) noexcept {
  ThreadLogs& logs = ThisThreadsLogs::Get();
  if (!IsThisThreadWanted(slot)) return nullptr;
  if (logs.held[slot] != nullptr && !logs.held[slot]->is_closed())
    return logs.writable[slot] = logs.held[slot];
  Recording& recording = Recording::InSlot(slot);

  Loss loss = Loss::kFork;
  ThreadLog* log = nullptr;
  if (const RecorderLock lock(during_fork); lock.is_held()) {
    ReleaseLog(slot);
    if (!IsThisThreadWanted(slot)) return nullptr;
    // Some threads exit without releasing their log. Checking two logs for each new one is enough
    // to keep those from piling up.
    recording.FindGoneThreads(2);
    log = logs.held[slot] = recording.AddLog(ThreadIdentity::Read(), OwnStack(), loss);
    if (log != nullptr) logs.writable[slot] = log;
  }
  if (log != nullptr) OnThreadAttached();
  if (log == nullptr && is_event) recording.losses().Add(loss);
  return log;
}

Word* Reserve(std::size_t slot, ThreadLog& log, std::size_t words, bool is_event,
              RecorderLock::DuringFork during_fork) noexcept {
  if (Word* const at = log.cursor(); log.HasRoom(at, words)) return at;
  if (Word* const at = log.TryReuseOldest(words)) return at;
  Loss loss = Loss::kCap;
  if (!log.is_full()) {
    const RecorderLock lock(during_fork);
    loss = Loss::kFork;
    if (lock.is_held() && !log.is_closed()) {
      if (Word* const at = Recording::InSlot(slot).Extend(log, words, loss)) return at;
    }
  }
  if (is_event) log.losses.Add(loss);
  return nullptr;
}

void ReleaseClosedLog(std::size_t slot) noexcept {
  const ThreadLogs& logs = ThisThreadsLogs::Get();
  const RecorderLock lock;
  if (!logs.is_appending && logs.held[slot] != nullptr && logs.held[slot]->is_closed())
    ReleaseLog(slot);
}

}  // namespace keyway::profiler::internal
