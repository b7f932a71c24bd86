// The profiler inside a malloc that has a lock, and that reports while it holds it.

#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <iterator>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

namespace {

std::mutex allocator_mutex;
thread_local bool is_in_allocator = false;

// Holds the allocator's lock, and aborts where a real allocator would deadlock.
class AllocatorLock {
 public:
  AllocatorLock() {
    if (is_in_allocator) std::abort();
    is_in_allocator = true;
    allocator_mutex.lock();
  }
  AllocatorLock(const AllocatorLock&) = delete;
  AllocatorLock& operator=(const AllocatorLock&) = delete;
  ~AllocatorLock() {
    allocator_mutex.unlock();
    is_in_allocator = false;
  }
};

// As a real allocator's are, these are set before any other library's fork handlers.
void HoldLockAcrossFork(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  constexpr auto kUnlock = [] { allocator_mutex.unlock(); };
  pthread_atfork([] { allocator_mutex.lock(); }, kUnlock, kUnlock);
}
[[gnu::section(".preinit_array"), gnu::used]] const auto kHoldLockAcrossFork = &HoldLockAcrossFork;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): glibc's names.
extern "C" {
void* __libc_calloc(std::size_t, std::size_t);
void __libc_free(void*);

void* calloc(std::size_t count, std::size_t size) noexcept {
  const AllocatorLock lock;
  void* const memory = __libc_calloc(count, size);
  kp::ReportAllocation(memory, malloc_usable_size(memory));
  return memory;
}
void* malloc(std::size_t size) noexcept { return calloc(1, size); }
void free(void* memory) noexcept {
  const AllocatorLock lock;
  kp::ReportFree(memory, malloc_usable_size(memory));
  __libc_free(memory);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace {

kp::Options WithMemory(std::size_t ring_bytes = 0) {
  kp::Options options;
  options.profile_memory = options.record_shapes = true;
  options.ring_bytes = ring_bytes;
  return options;
}

void AllocateAndFree() {
  void* volatile memory = std::malloc(1000);
  std::free(memory);
}

TEST(AllocatorTest, EveryReportIsKept) {
  kp::Options options = WithMemory();
  options.with_stack = true;
  kp::Session session(options);
  std::thread([] {
    run([] {
      for (int i = 0; i < 50'000; ++i) AllocateAndFree();
    });
  }).join();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(EventNamed(profile, "run").children().size(), 100'000U);
  EXPECT_EQ(profile.dropped_events(), 0U);
}

// glibc frees a detached thread's memory after its last thread-exit destructor.
TEST(AllocatorTest, MemoryIsFlatWithAThreadForEachRequest) {
  const kp::Session session(WithMemory(1 << 16));
  for (int batch = 0; batch < 100; ++batch) {
    static std::atomic<int> running;
    running = 50;
    for (int i = 0; i < 50; ++i) std::thread([] { leaf(), --running; }).detach();
    while (running > 0) usleep(100);
  }
  const auto thread_count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  while (thread_count() > 1) usleep(100);
  EXPECT_LT(kp::internal::arena_test_hooks.blocks_in_use, 1000U);
  std::set<std::int64_t> threads;
  for (const kp::KinetoEvent event : session.Snapshot().events()) threads.insert(event.thread_id());
  EXPECT_LE(threads.size(), 1U + 16);
}

TEST(AllocatorTest, ForksWhileOtherThreadsAllocate) {
  const kp::Session session(WithMemory(4096));
  std::atomic<bool> done{false};
  std::thread other([&] {
    while (!done) AllocateAndFree();
  });
  for (int i = 0; i < 100; ++i) {
    if (fork() == 0) _exit((AllocateAndFree(), session.Snapshot().events().empty() ? 1 : 0));
    int status = -1;
    wait(&status);
    EXPECT_EQ(status, 0);
  }
  done = true;
  other.join();
}

void ForkUnderAWatch() {
  kp::StartCapture("memory");
  std::atomic<bool> done{false};
  std::thread other([&] {
    for (int i = 0; !done; ++i) {
      const keyway::Scope scope(std::to_string(i % 2000));
      run(&AllocateAndFree);
    }
  });
  for (int i = 0; i < 100; ++i) {
    if (fork() == 0) _exit((run(&AllocateAndFree), 0));
    int status = -1;
    wait(&status);
    if (status != 0) std::abort();
  }
  done = true;
  other.join();
  kp::FinishCapture();
  _exit(0);
}

TEST(AllocatorTest, AWholeRunsMemoryIsFollowedFromInsideMalloc) {
  EXPECT_EXIT(ForkUnderAWatch(), testing::ExitedWithCode(0), "Peak memory on CPU");
}

TEST(AllocatorTest, IdleThreadsGiveTheirMemoryBack) {
  std::promise<void> finish;
  const std::shared_future<void> finished = finish.get_future();
  std::atomic<int> idle{0};
  std::vector<std::thread> threads(100);
  const std::int64_t before = ResidentBytes();
  {
    kp::Session session;
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        for (int i = 0; i < 40'000; ++i) leaf();
        ++idle;
        finished.wait();
      });
    }
    while (idle < 100) usleep(1000);
    EXPECT_EQ(session.Stop().events().size(), 4'000'000U);
  }
  malloc_trim(0);  // glibc keeps some of the memory that Stop() has freed.
  EXPECT_LT(ResidentBytes() - before, 4 << 20);
  finish.set_value();
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
