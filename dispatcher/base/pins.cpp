#include "keyway/dispatcher/base/pins.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/types/span.h"
#include "keyway/support/interruptions.h"

namespace keyway::internal {
namespace {

// Only the pages in use ever take memory. Threads beyond these count their pins in the objects.
std::array<PinSlots, std::size_t{1} << 14> all_slots;
std::atomic<std::size_t> used_count{0};
// Slots are not freed when their thread exits, because registering an exit handler may allocate.
// Instead, those of threads that have gone are freed whenever the number in use has doubled.
std::atomic<std::size_t> count_at_next_sweep{16};
pid_t forking_thread = 0;

absl::Span<PinSlots> UsedSlots() {
  return {all_slots.data(), std::min(used_count.load(), all_slots.size())};
}

pid_t ThisThreadId() { return static_cast<pid_t>(syscall(SYS_gettid)); }

void FreeSlotsOfGoneThreads() {
  std::size_t alive = 0;
  for (PinSlots& each : UsedSlots()) {
    pid_t thread = each.thread;
    if (thread != 0 && syscall(SYS_tgkill, getpid(), thread, 0) != 0 && errno == ESRCH) {
      each.thread.compare_exchange_strong(thread, 0);
    } else {
      ++alive;
    }
  }
  count_at_next_sweep = (2 * alive) + 16;
}

PinSlots* ClaimSlots() {
  const absl::Cleanup keep_errno = [callers = errno] { errno = callers; };
  const pid_t thread = ThisThreadId();
  for (bool has_swept = false;;) {
    for (PinSlots& each : UsedSlots()) {
      pid_t nobody = 0;
      if (each.thread == 0 && each.thread.compare_exchange_strong(nobody, thread)) return &each;
    }
    if (!has_swept && used_count >= count_at_next_sweep) {
      FreeSlotsOfGoneThreads();
      has_swept = true;
    } else if (used_count++ >= all_slots.size()) {
      return nullptr;
    }
  }
}

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

void SleepFor(std::chrono::microseconds time) {
  const support::CancellationBlocked blocked;  // The callers are destructors.
  std::this_thread::sleep_for(time);
}

}  // namespace

Pin::Slot* Pin::PinSlowly(const Retirable& object, PinSlots*& own, Length length) noexcept {
  if (own == nullptr && used_count <= all_slots.size()) own = ClaimSlots();
  for (std::size_t i = length; own != nullptr && i < own->slots.size(); ++i) {
    if (!IsEmpty(own->slots[i])) continue;
    own->slots[i].store(&object, std::memory_order_release);
    return &own->slots[i];
  }
  ++object.pins_without_a_slot_;
  return nullptr;
}

bool Retirable::IsPinned() const noexcept {
  for (const PinSlots& each : UsedSlots()) {
    if (std::find(each.slots.begin(), each.slots.end(), this) != each.slots.end()) return true;
  }
  return pins_without_a_slot_ != 0;
}

void Retirable::AwaitBriefPins(const PinSlots* own, bool is_in_brief_pin) const noexcept {
  constexpr std::chrono::microseconds kPause(20);
  for (const PinSlots& each : UsedSlots()) {
    for (const auto& slot : each.slots) {
      while (&each != own && slot == this) SleepFor(kPause);
    }
  }
  // The count does not say whose pins it holds, and a thread must not wait for its own.
  while (pins_without_a_slot_ > (is_in_brief_pin && own == nullptr ? 1U : 0U)) SleepFor(kPause);
}

void FlushPins(const PinSlots* own) noexcept {
  if (used_count <= (own != nullptr ? 1U : 0U)) return;
  const absl::Cleanup keep_errno = [callers = errno] { errno = callers; };
  if (Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
      Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    return;
  }
  // A sandbox may refuse the call. No processor holds a store back for nearly this long.
  SleepFor(std::chrono::milliseconds(1));
}

void NoteForkingThread() { forking_thread = ThisThreadId(); }

void ForgetOtherThreadsPins() {
  for (PinSlots& each : UsedSlots()) {
    if (each.thread == forking_thread) {
      each.thread = ThisThreadId();
      continue;
    }
    // Nobody in the child can end these pins, so waiting for one would never end. A lasting pin
    // may be a fiber's, and stays.
    for (std::size_t i = 0; i < Pin::kLasting; ++i) each.slots[i] = nullptr;
    each.thread = 0;
  }
}

}  // namespace keyway::internal
