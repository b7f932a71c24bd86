#include "keyway/profiler_plugin/cupti/buffers.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"

namespace keyway::cupti {
namespace {

// CUPTI holds a buffer for each thread. So the first ones are large, which suits a few busy
// threads, and the rest are small, which leaves room for about 3,000 threads.
constexpr std::size_t kLargeBytes = std::size_t{1} << 20;
constexpr std::size_t kSmallBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxLargeBuffers = 64;
constexpr std::size_t kMaxLentBytes = std::size_t{256} << 20;
// Each takes about 60 bytes.
constexpr std::size_t kMaxEvents = std::size_t{8} << 20;

}  // namespace

void Buffers::StartCollecting(bool may_refuse) {
  const std::scoped_lock lock(mutex_);
  may_refuse_ = may_refuse;
  is_collecting_ = true;
}

Buffers::Collected Buffers::StopCollecting() {
  const std::scoped_lock lock(mutex_);
  is_collecting_ = false;
  return std::exchange(collected_, {});
}

bool Buffers::AreManyLent() {
  const std::scoped_lock lock(mutex_);
  return loans_.size() >= kMaxLargeBuffers / 2;
}

absl::Span<std::uint8_t> Buffers::Lend() noexcept {
  const std::scoped_lock lock(mutex_);
  const std::size_t bytes = loans_.size() < kMaxLargeBuffers ? kLargeBytes : kSmallBytes;
  const bool is_over_limit = lent_bytes_ + bytes > kMaxLentBytes;
  if (is_over_limit && may_refuse_) return {};
  try {
    // Not zeroed, since CUPTI does that.
    Loan loan{std::unique_ptr<std::uint64_t[]>(new std::uint64_t[bytes / 8]), bytes, is_over_limit};
    auto* const address = reinterpret_cast<std::uint8_t*>(loan.memory.get());
    loans_.emplace(address, std::move(loan));
    lent_bytes_ += bytes;
    return {address, bytes};
  } catch (const std::bad_alloc&) {
    return {};  // CUPTI counts what it then drops.
  }
}

void Buffers::TakeBack(const Cupti& cupti, std::uint8_t* buffer, std::size_t used) noexcept {
  std::unique_lock lock(mutex_);
  const auto loan = loans_.extract(buffer);
  if (loan.empty()) return;
  lent_bytes_ -= loan.mapped().bytes;
  try {
    lock.unlock();
    Batch batch = Batch::Parse(cupti, buffer, used);
    lock.lock();
    if (!is_collecting_) return;
    if (loan.mapped().is_over_limit || collected_.events >= kMaxEvents) {
      collected_.dropped += batch.event_count();
    } else {
      collected_.events += batch.event_count();
      collected_.batches.push_back(std::move(batch));
    }
  } catch (const std::bad_alloc&) {
    if (!lock) lock.lock();
    ++collected_.dropped;
  }
}

}  // namespace keyway::cupti
