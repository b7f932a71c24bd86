// The memory into which CUPTI writes its activity records.

#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/mutex.h"

namespace keyway::cupti {

// Lends CUPTI its buffers, and keeps the records of those that come back. Safe on any thread. It
// never calls CUPTI with its mutex held, since CUPTI may hold a lock of its own when it calls here.
class Buffers {
 public:
  struct Collected {
    std::vector<ParsedBuffer> buffers;
    std::size_t events = 0;
    std::uint64_t dropped = 0;
    bool has_late_calls = false;  // From after MarkStop.
    // These lost an unknown number of records.
    std::size_t unread_buffers = 0;  // For lack of memory.
    std::size_t unread_bytes = 0;    // See ParsedBuffer.
  };

  // Records are kept only between these two calls. `may_refuse` says whether CUPTI can be refused a
  // buffer. If not, a buffer that exceeds the memory limit is lent anyway, and its records are
  // dropped.
  void StartCollecting(bool may_refuse);
  Collected StopCollecting();

  // Returns a new buffer, or an empty span to refuse.
  absl::Span<std::uint8_t> Lend() noexcept;
  // Parses and frees a buffer. A buffer that did not come from Lend is another tool's, and is
  // ignored.
  void TakeBack(const Cupti& cupti, std::uint8_t* buffer, std::size_t used) noexcept;

  // Whether so many buffers are on loan that CUPTI should be asked to flush them.
  bool AreManyLent();

  // The program may go on launching after the stop, while its earlier work is awaited. These say
  // when the stop was, and that the buffers lent so far have room for all the records before it.
  void MarkStop(std::int64_t stop_ns);
  void MarkLastLoan();
  // Whether any buffer that was lent between the start and that mark is still out.
  bool IsAnyOfSessionLent();

 private:
  struct Loan {
    std::unique_ptr<std::uint64_t[]> memory;  // Records are aligned to eight bytes.
    std::size_t bytes;
    bool is_over_limit;
    std::uint64_t number;
  };

  // Removes and returns the loan of `buffer`, if there is one.
  std::optional<Loan> EndLoan(const std::uint8_t* buffer);

  support::Mutex mutex_;
  bool may_refuse_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_collecting_ ABSL_GUARDED_BY(mutex_) = false;
  support::HashMap<const std::uint8_t*, Loan> loans_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t latest_loan_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t latest_before_session_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t latest_of_session_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t stop_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t lent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Collected collected_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_
