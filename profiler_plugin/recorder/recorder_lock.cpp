#include "keyway/profiler_plugin/recorder/recorder_lock.h"

#include <poll.h>

#include <atomic>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "keyway/support/fork_handlers.h"

namespace keyway::profiler::internal {
namespace {

// Each side sets its own flag and then reads the other's, in sequentially consistent order.
std::atomic<bool> held{false};
std::atomic<int> freezes{0};

std::mutex& Mutex() {
  static absl::NoDestructor<std::mutex> mutex;
  static constexpr support::ForkHandlers kHandlers = {
      [] { mutex->lock(); }, [] { mutex->unlock(); }, [] { mutex->unlock(); }};
  support::SetForkHandlers(support::ForkStage::kRecorder, kHandlers);
  return *mutex;
}

void SleepOneMillisecond() { poll(nullptr, 0, 1); }

}  // namespace

RecorderLock::RecorderLock() {
  Mutex().lock();
  for (held = true; freezes > 0; held = true) {
    held = false;
    SleepOneMillisecond();
  }
}

RecorderLock::~RecorderLock() {
  held = false;
  Mutex().unlock();
}

RecorderFreeze::RecorderFreeze() noexcept {
  ++freezes;
  succeeded_ = !held;
  for (int waited = 0; !succeeded_ && waited < 100; ++waited) {
    SleepOneMillisecond();
    succeeded_ = !held;
  }
}

RecorderFreeze::~RecorderFreeze() { --freezes; }

}  // namespace keyway::profiler::internal
