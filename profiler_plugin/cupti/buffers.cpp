#include "keyway/profiler_plugin/cupti/buffers.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/support/mutex.h"

namespace keyway::cupti {
namespace {

// CUPTI holds a buffer for each thread. So the first ones are large, which suits a few busy
// threads, and the rest are small, which leaves room for about 3,000 threads.
constexpr std::size_t kLargeBytes = std::size_t{1} << 20;
constexpr std::size_t kSmallBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxLargeBuffers = 64;
constexpr std::size_t kMaxLentBytes = std::size_t{256} << 20;
// The most calls and activities that a recording keeps. Each takes about 60 bytes.
constexpr std::size_t kMaxEvents = std::size_t{8} << 20;

}  // namespace

void Buffers::StartCollecting(bool may_refuse) {
  const support::MutexLock lock(mutex_);
  may_refuse_ = may_refuse;
  is_collecting_ = true;
  latest_before_session_ = latest_loan_;
  latest_of_session_ = UINT64_MAX;
  stop_ns_ = INT64_MAX;
}

Buffers::Collected Buffers::StopCollecting() {
  const support::MutexLock lock(mutex_);
  is_collecting_ = false;
  return std::exchange(collected_, {});
}

bool Buffers::AreManyLent() {
  const support::MutexLock lock(mutex_);
  return loans_.size() >= kMaxLargeBuffers / 2;
}

void Buffers::MarkStop(std::int64_t stop_ns) {
  const support::MutexLock lock(mutex_);
  stop_ns_ = stop_ns;
}

void Buffers::MarkLastLoan() {
  const support::MutexLock lock(mutex_);
  latest_of_session_ = latest_loan_;
}

bool Buffers::IsAnyOfSessionLent() {
  const support::MutexLock lock(mutex_);
  const std::uint64_t earlier = latest_before_session_;
  const std::uint64_t last = latest_of_session_;
  return std::any_of(loans_.begin(), loans_.end(), [&](const auto& each) {
    return each.second.number > earlier && each.second.number <= last;
  });
}

absl::Span<std::uint8_t> Buffers::Lend() noexcept {
  const support::MutexLock lock(mutex_);
  const std::size_t bytes = loans_.size() < kMaxLargeBuffers ? kLargeBytes : kSmallBytes;
  const bool is_over_limit = lent_bytes_ + bytes > kMaxLentBytes;
  if (is_over_limit && may_refuse_) return {};
  try {
    // Not zeroed, since CUPTI does that.
    Loan loan{std::unique_ptr<std::uint64_t[]>(new std::uint64_t[bytes / 8]), bytes, is_over_limit,
              ++latest_loan_};
    auto* const address = reinterpret_cast<std::uint8_t*>(loan.memory.get());
    loans_.emplace(address, std::move(loan));
    lent_bytes_ += bytes;
    return {address, bytes};
  } catch (const std::bad_alloc&) {
    return {};  // CUPTI counts what it then drops.
  }
}

std::optional<Buffers::Loan> Buffers::EndLoan(const std::uint8_t* buffer) {
  const support::MutexLock lock(mutex_);
  auto node = loans_.extract(buffer);
  if (node.empty()) return std::nullopt;
  lent_bytes_ -= node.mapped().bytes;
  return std::move(node.mapped());
}

void Buffers::TakeBack(const Cupti& cupti, std::uint8_t* buffer, std::size_t used) noexcept {
  const std::optional<Loan> loan = EndLoan(buffer);
  if (!loan) return;
  try {
    ParsedBuffer parsed = ParsedBuffer::Parse(cupti, buffer, used);
    const support::MutexLock lock(mutex_);
    if (!is_collecting_) return;
    // A buffer fills in order, so whatever follows a call from after the stop is late too.
    const bool has_late_call =
        std::any_of(parsed.calls.begin(), parsed.calls.end(),
                    [stop_ns = stop_ns_](const auto& call) { return call.start_ns > stop_ns; });
    collected_.has_late_calls |= has_late_call;
    if (!has_late_call && loan->number <= latest_of_session_)
      collected_.unread_bytes += parsed.unread_bytes;
    if (loan->is_over_limit || collected_.events >= kMaxEvents) {
      collected_.dropped += parsed.event_count();
    } else {
      collected_.events += parsed.event_count();
      collected_.buffers.push_back(std::move(parsed));
    }
  } catch (const std::bad_alloc&) {
    const support::MutexLock lock(mutex_);
    if (is_collecting_) ++collected_.unread_buffers;
  }
}

}  // namespace keyway::cupti
