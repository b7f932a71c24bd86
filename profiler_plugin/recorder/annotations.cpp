// The functions of annotations.h that write a record: allocations, counters and sequence numbers.

#include "keyway/profiler_plugin/annotations.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/base/casts.h"
#include "keyway/profiler_plugin/recorder/allocation_listener.h"
#include "keyway/profiler_plugin/recorder/append.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler {
namespace {

using internal::Recording;
using internal::Tag;

void Record(const internal::Allocation& allocation, std::int64_t failed_bytes = 0) {
  const unsigned slots = Recording::memory_slots.load(std::memory_order_relaxed);
  if (slots == 0) return;
  const AllocationDetails& details = allocation.details;
  const internal::AllocationRecord record{0, allocation.address, allocation.bytes,
                                          allocation.device, details.allocated_bytes};
  const internal::AllocationExtras extras{details.reserved_bytes, failed_bytes, details.stack};
  const bool has_extras = extras.reserved >= 0 || failed_bytes != 0 || extras.stack != nullptr;
  if (!has_extras) return internal::Append(slots, Tag::kAllocation, internal::BytesOf(record));
  internal::Append(slots, Tag::kAllocation, internal::BytesOf(record), internal::BytesOf(extras));
}

void Report(const void* address, std::int64_t bytes, int device, const AllocationDetails& details) {
  const internal::Allocation allocation{reinterpret_cast<std::uintptr_t>(address), bytes, device,
                                        details};
  if (const auto listener = internal::on_allocation.load(std::memory_order_acquire))
    listener(allocation);
  Record(allocation);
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

void ReportAllocation(const void* address, std::size_t bytes, int device,
                      const AllocationDetails& details) noexcept {
  Report(address, static_cast<std::int64_t>(bytes), device, details);
}

void ReportFree(const void* address, std::size_t bytes, int device,
                const AllocationDetails& details) noexcept {
  Report(address, -static_cast<std::int64_t>(bytes), device, details);
}

void ReportOutOfMemory(std::size_t bytes, int device, const AllocationDetails& details) noexcept {
  const auto wanted = static_cast<std::int64_t>(std::clamp<std::size_t>(bytes, 1, INT64_MAX));
  Record({0, 0, device, details}, wanted);
  auto listener = internal::on_failure_in_capture.load();
  if (listener == nullptr) listener = internal::on_failure_in_session;
  if (listener != nullptr) listener({0, wanted, device, details});
}

void ReportCounter(std::string_view name, double value) noexcept {
  const unsigned slots = Recording::taken_slots.load(std::memory_order_relaxed);
  if (slots == 0) return;
  const internal::CounterRecord record{0, absl::bit_cast<std::uint64_t>(value)};
  internal::Append(slots, Tag::kCounter, internal::BytesOf(record), name);
}

std::int64_t MarkForward() noexcept {
  if (Recording::taken_slots.load(std::memory_order_relaxed) == 0) return kNoSequence;
  const std::int64_t number = NextSequenceNumber();
  MarkForwardAs(number);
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
