#include "keyway/support/helper_thread.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "keyway/support/fork_handlers.h"

namespace keyway::support {
namespace {

std::mutex mutex;

// Guarded by `mutex`.
std::set<HelperThread*>& LiveHelpers() {
  static absl::NoDestructor<std::set<HelperThread*>> helpers;
  return *helpers;
}

enum class ThreadStatus : unsigned char { kEnded, kHelper, kProgram };

ThreadStatus StatusOf(long thread_id) {
  std::array<char, 64> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), "/proc/self/task/%ld/stat", thread_id));
  const int fd = open(text.data(), O_RDONLY | O_CLOEXEC);
  // Without /proc, nothing is known, and the helpers stay.
  if (fd < 0) return ThreadStatus::kProgram;
  const ssize_t size = read(fd, text.data(), text.size());
  close(fd);
  // The line begins with the thread's id, its name and its state: "123 (worker) S".
  const std::string_view line(text.data(), size > 0 ? size : 0);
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

}  // namespace

HelperThread::HelperThread(const std::string& name, std::chrono::milliseconds period,
                           std::function<void()> work)
    : name_("keyway:" + name), period_(period), work_(std::move(work)) {
  static constexpr ForkHandlers kHandlers = {[] { mutex.lock(); }, [] { mutex.unlock(); },
                                             [] {
                                               for (HelperThread* helper : LiveHelpers()) {
                                                 helper->Start();
                                               }
                                               mutex.unlock();
                                             }};
  const std::scoped_lock lock(mutex);
  LiveHelpers().insert(this);
  SetForkHandlers(ForkStage::kHelperThreads, kHandlers);
  if (const int error = Start(); error != 0) {
    LiveHelpers().erase(this);
    throw std::system_error(error, std::generic_category(), "keyway: cannot start a thread");
  }
}

HelperThread::~HelperThread() {
  {
    const std::scoped_lock lock(mutex);
    LiveHelpers().erase(this);
  }
  stopping_ = true;
  Wake();
  // If the helper was the process's last thread, the exit handlers are running on it.
  if (has_thread_ && pthread_equal(thread_, pthread_self()) == 0) pthread_join(thread_, nullptr);
}

int HelperThread::Start() {
  sem_init(&wakeups_, 0, 0);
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
  return error;
}

void HelperThread::Run() {
  pthread_setname_np(pthread_self(), name_.c_str());
  while (true) {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const timespec deadline =
        absl::ToTimespec(absl::DurationFromTimespec(now) + absl::FromChrono(period_));
    sem_clockwait(&wakeups_, CLOCK_MONOTONIC, &deadline);
    if (stopping_) return;
    work_();
    if (OnlyHelpersAreLeft()) return;
  }
}

}  // namespace keyway::support
