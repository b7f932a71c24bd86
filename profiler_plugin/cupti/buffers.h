#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::cupti {

// Lends CUPTI its buffers, and keeps the records of those that come back. Safe on any thread. It
// holds no lock while it calls CUPTI, which may hold one of its own while it calls this.
class Buffers {
 public:
  struct Collected {
    std::vector<Batch> batches;
    std::size_t events = 0;
    std::uint64_t dropped = 0;
  };

  // Records are kept only between these two. Without `may_refuse`, a buffer that is past the limit
  // is lent all the same, and its records are dropped.
  void StartCollecting(bool may_refuse);
  Collected StopCollecting();

  // Empty if it refuses.
  absl::Span<std::uint8_t> Lend() noexcept;
  // It ignores a buffer that it has not lent, which is another tool's.
  void TakeBack(const Cupti& cupti, std::uint8_t* buffer, std::size_t used) noexcept;

  // Whether so many are out that CUPTI should be asked for them.
  bool AreManyLent();

 private:
  struct Loan {
    std::unique_ptr<std::uint64_t[]> memory;  // Records are aligned to eight bytes.
    std::size_t bytes;
    bool is_over_limit;
  };

  std::mutex mutex_;  // Guards the rest.
  bool may_refuse_ = false;
  bool is_collecting_ = false;
  support::HashMap<const std::uint8_t*, Loan> loans_;
  std::size_t lent_bytes_ = 0;
  Collected collected_;
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_BUFFERS_H_
