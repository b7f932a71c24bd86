// The functions of annotations.h that write a record: allocations, counters and sequence numbers.

#include "keyway/profiler_plugin/annotations.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/base/casts.h"
#include "keyway/profiler_plugin/recorder/recorder.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler {
namespace {

using internal::Recording;
using internal::Tag;

void Report(const void* address, std::int64_t bytes, int device) {
  const unsigned slots = Recording::memory_slots.load(std::memory_order_relaxed);
  if (slots == 0) return;
  const internal::AllocationRecord record{0, reinterpret_cast<std::uintptr_t>(address), bytes,
                                          device};
  internal::Append(slots, Tag::kAllocation, internal::BytesOf(record));
}

// Each thread takes a block of numbers at a time, so that threads rarely touch the shared counter.
std::int64_t NextSequenceNumber() {
  constexpr std::int64_t kBlock = 4096;
  static std::atomic<std::int64_t> next_block{0};
  static __thread std::int64_t next = 0;
  if (next % kBlock == 0) next = next_block.fetch_add(kBlock, std::memory_order_relaxed);
  return next++;
}

}  // namespace

void ReportAllocation(const void* address, std::size_t bytes, int device) noexcept {
  Report(address, static_cast<std::int64_t>(bytes), device);
}

void ReportFree(const void* address, std::size_t bytes, int device) noexcept {
  Report(address, -static_cast<std::int64_t>(bytes), device);
}

void ReportCounter(std::string_view name, double value) noexcept {
  const unsigned slots = Recording::taken_slots.load(std::memory_order_relaxed);
  if (slots == 0) return;
  const internal::CounterRecord record{0, absl::bit_cast<std::uint64_t>(value)};
  internal::Append(slots, Tag::kCounter, internal::BytesOf(record), name);
}

std::int64_t MarkForward() noexcept {
  const unsigned slots = Recording::taken_slots.load(std::memory_order_relaxed);
  if (slots == 0) return kNoSequence;
  const std::int64_t number = NextSequenceNumber();
  internal::Append(slots, Tag::kForward, internal::BytesOf(number));
  return number;
}

void MarkForwardAs(std::int64_t sequence_number) noexcept {
  internal::Append(Recording::taken_slots.load(std::memory_order_relaxed), Tag::kForward,
                   internal::BytesOf(sequence_number));
}

void MarkBackward(std::int64_t sequence_number) noexcept {
  if (sequence_number == kNoSequence) return;
  internal::Append(Recording::taken_slots.load(std::memory_order_relaxed), Tag::kBackward,
                   internal::BytesOf(sequence_number));
}

}  // namespace keyway::profiler
