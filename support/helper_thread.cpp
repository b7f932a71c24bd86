#include "keyway/support/helper_thread.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/match.h"
#include "keyway/support/fixed_text.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/mutex.h"

namespace keyway::support {
namespace {

Mutex mutex;

HelperThread* first_helper ABSL_GUARDED_BY(mutex) = nullptr;

enum class ThreadStatus : unsigned char { kEnded, kHelper, kProgram };

// The start of one of a thread's files in /proc, or nothing. Async-signal-safe.
std::string_view ReadThreadFile(long thread_id, std::string_view name,
                                std::array<char, 64>& buffer) {
  buffer = {};
  FixedText(buffer.data(), buffer.size() - 1)
      .Add("/proc/self/task/")
      .AddNumber(thread_id)
      .Add("/")
      .Add(name);
  const int fd = open(buffer.data(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  close(fd);
  return {buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

// Whether the thread is blocked in a futex. If /proc cannot be read, assume that it is.
bool IsWaitingForALock(long thread_id) {
  std::array<char, 64> buffer;
  const std::string_view call = ReadThreadFile(thread_id, "syscall", buffer);
  long number = -1;
  std::from_chars(call.data(), call.data() + call.size(), number);
  return call.empty() || number == SYS_futex;
}

// Without /proc, every thread counts as the program's, so the helpers keep running.
ThreadStatus StatusOf(long thread_id) {
  std::array<char, 64> buffer;
  // The line begins with the thread's id, its name and its state: "123 (worker) S".
  const std::string_view line = ReadThreadFile(thread_id, "stat", buffer);
  if (absl::StrContains(line, ") Z ")) return ThreadStatus::kEnded;
  return absl::StrContains(line, "(keyway:") ? ThreadStatus::kHelper : ThreadStatus::kProgram;
}

// True after main has called pthread_exit and the program's other threads have ended too.
bool OnlyHelpersAreLeft() {
  if (StatusOf(getpid()) != ThreadStatus::kEnded) return false;
  DIR* const threads = opendir("/proc/self/task");
  if (threads == nullptr) return false;
  bool found_program = false;
  while (const dirent* entry = readdir(threads)) {
    const long id = std::strtol(&entry->d_name[0], nullptr, 10);
    found_program = id != 0 && StatusOf(id) == ThreadStatus::kProgram;
    if (found_program) break;
  }
  closedir(threads);
  return !found_program;
}

timespec OnePeriodFromNow() {
  constexpr long kPeriodNs = 100'000'000;
  constexpr long kNsInASecond = 1'000'000'000;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const long ns = now.tv_nsec + kPeriodNs;
  return {now.tv_sec + (ns / kNsInASecond), ns % kNsInASecond};
}

}  // namespace

HelperThread::HelperThread(const std::string& name, Bell& bell, std::function<void()> work)
    : name_("keyway:" + name), bell_(bell), work_(std::move(work)) {
  static constexpr ForkHandlers kRestart = {nullptr, nullptr, &RestartAllInChild};
  HoldAcrossForks<mutex>(ForkStage::kHelperThreadList);
  const MutexLock lock(mutex);
  SetForkHandlers(ForkStage::kHelperThreads, kRestart);
  if (const int error = Start(); error != 0) {
    throw std::system_error(error, std::generic_category(), "keyway: cannot start a thread");
  }
  next_ = std::exchange(first_helper, this);
}

void HelperThread::Stop() {
  if (stopping_.exchange(true)) return;
  {
    // The list is intrusive, so unlinking frees nothing. This may run after a signal handler has
    // called exit(), when malloc is not safe to use.
    const MutexLock lock(mutex);
    HelperThread** link = &first_helper;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }
  bell_.Ring();
  const CancellationBlocked blocked;
  // If the helper was the process's last thread, the exit handlers are running on it.
  if (has_thread_ && pthread_equal(thread_, pthread_self()) == 0) pthread_join(thread_, nullptr);
}

bool HelperThread::WaitUnlessStuck(const std::atomic<bool>& done,
                                   std::chrono::milliseconds patience) const {
  const CancellationBlocked blocked;
  clockid_t clock{};
  if (pthread_getcpuclockid(thread_, &clock) != 0) return done;
  timespec last_used{};
  for (std::chrono::milliseconds stuck{0}; !done && is_running_ && stuck < patience;) {
    poll(nullptr, 0, 1);
    timespec used{};
    clock_gettime(clock, &used);
    const bool has_run = used.tv_nsec != last_used.tv_nsec || used.tv_sec != last_used.tv_sec;
    last_used = used;
    ++stuck;
    if (has_run || !IsWaitingForALock(thread_id_)) stuck = {};
  }
  return done;
}

// The child of a fork has only one thread, so the list can be read without the lock.
ABSL_NO_THREAD_SAFETY_ANALYSIS void HelperThread::RestartAllInChild() {
  for (HelperThread* helper = first_helper; helper != nullptr; helper = helper->next_) {
    helper->Start();
  }
}

void Bell::Ring() {
  if (has_rung_.exchange(1) == 0) syscall(SYS_futex, &has_rung_, FUTEX_WAKE_PRIVATE, 1);
}

void Bell::Wait(const timespec& deadline) {
  syscall(SYS_futex, &has_rung_, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, nullptr,
          FUTEX_BITSET_MATCH_ANY);
  has_rung_.exchange(0);
}

int HelperThread::Start() {
  bell_.has_rung_ = 0;
  is_running_ = true;
  sigset_t all;
  sigset_t previous_mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous_mask);
  const auto run = [](void* self) -> void* {
    static_cast<HelperThread*>(self)->Run();
    return nullptr;
  };
  const int error = pthread_create(&thread_, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  has_thread_ = error == 0;
  if (!has_thread_) is_running_ = false;
  return error;
}

void HelperThread::Run() {
  pthread_setname_np(pthread_self(), name_.c_str());
  thread_id_ = syscall(SYS_gettid);
  // The period counts from the start of the work. Otherwise a stream that is busy would wait as
  // long as ever between batches, and each batch would grow by the time that the last one took.
  // The clock is the monotonic one, so that setting the date neither stalls nor hurries the work.
  timespec deadline = OnePeriodFromNow();
  do {
    bell_.Wait(deadline);
    if (stopping_) break;
    deadline = OnePeriodFromNow();
    work_();
  } while (!OnlyHelpersAreLeft());
  is_running_ = false;
}

}  // namespace keyway::support
