// Every event that is made is either kept, or counted here under the reason why it was not.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_LOSSES_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_LOSSES_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keyway::profiler::internal {

enum class Loss : unsigned char {
  kCap,             // The recording had reached its max_bytes.
  kOverwritten,     // A ring reused the memory.
  kEndedThread,     // A ring discarded the log of a thread that had exited.
  kTooLarge,        // The record could never fit.
  kNoMemory,        // The system had no memory.
  kSignalHandler,   // A signal handler made it while its thread was recording another event.
  kFork,            // The event needed the lock while a fork held it.
  kTooManyThreads,  // The recording had as many logs as tokens can tell apart.
  kCount,
};

class LossCounts {
 public:
  LossCounts() = default;
  LossCounts(const LossCounts& other) { Add(other); }
  LossCounts& operator=(const LossCounts&) = delete;

  // Safe on any thread, and in a signal handler.
  void Add(Loss loss, std::uint64_t count = 1) {
    counts_[static_cast<std::size_t>(loss)].fetch_add(count, std::memory_order_relaxed);
  }
  std::uint64_t operator[](Loss loss) const {
    return counts_[static_cast<std::size_t>(loss)].load(std::memory_order_relaxed);
  }

  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const auto& count : counts_) sum += count.load(std::memory_order_relaxed);
    return sum;
  }

  void Add(const LossCounts& other) {
    for (std::size_t i = 0; i < counts_.size(); ++i)
      Add(static_cast<Loss>(i), other[static_cast<Loss>(i)]);
  }
  void Clear() {
    for (auto& count : counts_) count.store(0, std::memory_order_relaxed);
  }

 private:
  std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(Loss::kCount)> counts_{};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_LOSSES_H_
