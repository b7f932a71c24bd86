#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_EVENTS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_EVENTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// The stack of a thread's open events, for whatever reads its log. Events may end in any order, at
// a cost that is logarithmic in the depth. An Event has a `number` and a `has_ended`. Given a
// `kCapacity`, the stack never allocates.
template <class Event, std::size_t kCapacity = 0>
class OpenEvents {
 public:
  // Outermost first. Some may have ended, but never the last.
  Event* begin() { return events_.data(); }
  Event* end() { return begin() + size_; }
  const Event* begin() const { return events_.data(); }
  const Event* end() const { return begin() + size_; }

  Event& innermost() { return events_[size_ - 1]; }
  const Event& innermost() const { return events_[size_ - 1]; }
  bool empty() const { return size_ == 0; }
  std::size_t open_count() const { return size_ - ended_; }
  void Clear() { size_ = ended_ = 0; }

  // Numbers must rise. Returns false if the stack is at its capacity.
  [[gnu::always_inline]] bool Push(const Event& event) {
    if (__builtin_expect(size_ == events_.size(), 0)) {
      if constexpr (kCapacity != 0) {
        return false;
      } else {
        events_.resize((2 * size_) + 8);
      }
    }
    events_[size_++] = event;
    return true;
  }

  // The event that an end names, or null. An end has only the low bits of a number, so this takes
  // the latest open event with those bits.
  [[gnu::always_inline]] Event* Find(Word low_bits) {
    if (empty()) return nullptr;
    return (innermost().number & kNumberMask) == low_bits ? &innermost() : FindOuter(low_bits);
  }

  // Removing any event but the innermost may move the others.
  [[gnu::always_inline]] void Remove(Event& event) {
    if (&event != &innermost()) return RemoveOuter(event);
    for (--size_; ended_ > 0 && innermost().has_ended; --size_) --ended_;
  }

 private:
  Event* FindOuter(Word low_bits) {
    const std::uint64_t latest = innermost().number;
    for (std::uint64_t back = (latest - low_bits) & kNumberMask; back <= latest - begin()->number;
         back += std::uint64_t{kNumberMask} + 1) {
      Event* const found = std::partition_point(
          begin(), end(), [&](const Event& each) { return each.number < latest - back; });
      if (found->number == latest - back && !found->has_ended) return found;
    }
    return nullptr;
  }

  // The event stays in place until half of them have ended.
  void RemoveOuter(Event& event) {
    event.has_ended = true;
    if (2 * ++ended_ <= size_) return;
    size_ =
        std::remove_if(begin(), end(), [](const Event& each) { return each.has_ended; }) - begin();
    ended_ = 0;
  }

  std::conditional_t<kCapacity == 0, std::vector<Event>, std::array<Event, kCapacity>> events_;
  std::size_t size_ = 0;
  std::size_t ended_ = 0;
};

// The Event for a reader that keeps the starts themselves.
struct OpenStart : Start {
  bool has_ended;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_EVENTS_H_
