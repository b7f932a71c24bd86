// How the dispatcher finds out that something which has been removed is no longer in use: a
// kernel's state, or a pair of callbacks.
//
// A user pins the object, and then checks that it is live. A remover retires the object, calls
// FlushPins, and then looks for pins. So either the user sees that the object is retired, or the
// remover sees the pin. A pin is a plain store to a word of the thread's own. The remover pays for
// the memory barrier between that store and the check, by having Linux run one on every core.

#ifndef KEYWAY_DISPATCHER_BASE_PINS_H_
#define KEYWAY_DISPATCHER_BASE_PINS_H_

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keyway::internal {

struct PinSlots;

// The part of an object that pins refer to. Its memory is reused but never freed, since a thread
// that found it just before its removal will still read this part.
class Retirable {
 public:
  constexpr explicit Retirable(std::uint64_t live_since = 0) : live_since_(live_since) {}

  // `version` is not zero. If each reuse has a higher one, HasLivedSince can tell the uses apart.
  void Revive(std::uint64_t version = 1) { live_since_ = version; }
  void Retire() { live_since_ = 0; }

  // Zero once it is retired.
  std::uint64_t live_since() const { return live_since_; }
  bool is_live() const { return live_since_ != 0; }
  // Whether it became live at or before `version`, and still is. A retired object's zero wraps
  // round to the largest number, so one comparison tests both.
  bool HasLivedSince(std::uint64_t version) const { return live_since_ - 1 < version; }

  // Whether any thread pins it. The answer holds only after Retire and FlushPins.
  bool IsPinned() const noexcept;

  // Waits until no other thread has a brief pin on it. `own` is this thread's slots, or null.
  void AwaitBriefPins(const PinSlots* own, bool is_in_brief_pin) const noexcept;

 private:
  friend class Pin;

  std::atomic<std::uint64_t> live_since_;
  mutable std::atomic<std::size_t> pins_without_a_slot_{0};
};

// One thread's pins, in one cache line. Only that thread fills a slot, but a fiber that has moved
// to another thread may empty it.
struct alignas(64) PinSlots {
  std::array<std::atomic<const Retirable*>, 7> slots;
  std::atomic<pid_t> thread;  // Zero while no thread has these slots.
};

// Pins an object for as long as it lives. It neither locks nor allocates, and is async-signal-safe.
class Pin {
 public:
  // The value is the first slot that such a pin may take. A brief pin ends on its own thread, and
  // may be waited for. A lasting one may stay for as long as it likes.
  enum Length : unsigned char { kBrief = 1, kLasting = 3 };

  // `own` is a thread-local pointer, which starts as null.
  [[gnu::always_inline]] Pin(const Retirable& object, PinSlots*& own, Length length)
      : object_(object) {
    if (__builtin_expect(own != nullptr && IsEmpty(own->slots[length]), 1)) {
      slot_ = &own->slots[length];
      slot_->store(&object, std::memory_order_release);
    } else {
      slot_ = PinSlowly(object, own, length);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  [[gnu::always_inline]] ~Pin() {
    if (__builtin_expect(slot_ != nullptr, 1)) {
      slot_->store(nullptr, std::memory_order_release);
    } else {
      --object_.pins_without_a_slot_;
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

 private:
  using Slot = std::atomic<const Retirable*>;

  static bool IsEmpty(const Slot& slot) { return slot.load(std::memory_order_acquire) == nullptr; }
  // Returns null if no slot was empty, and the pin was counted in the object instead.
  static Slot* PinSlowly(const Retirable& object, PinSlots*& own, Length length) noexcept;

  const Retirable& object_;
  Slot* slot_;
};

// A brief pin in the slot that no Pin takes, and so needs no search. The caller sees to it that a
// thread has only one at a time, even in a signal handler.
class OutermostPin {
 public:
  [[gnu::always_inline]] OutermostPin(const Retirable& object, PinSlots& own) : own_(own) {
    Set(&object);
  }
  OutermostPin(const OutermostPin&) = delete;
  OutermostPin& operator=(const OutermostPin&) = delete;
  [[gnu::always_inline]] ~OutermostPin() { Set(nullptr); }

 private:
  [[gnu::always_inline]] void Set(const Retirable* object) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    own_.slots[0].store(object, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  PinSlots& own_;
};

// Makes every thread's pins visible to this one, and this one's Retire visible to them. It costs a
// system call, unless no other thread has ever pinned anything. `own` is this thread's slots.
void FlushPins(const PinSlots* own) noexcept;

// The fork handlers, for before a fork and for its child.
void NoteForkingThread();
void ForgetOtherThreadsPins();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_BASE_PINS_H_
