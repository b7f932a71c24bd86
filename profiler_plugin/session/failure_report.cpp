#include "keyway/profiler_plugin/session/failure_report.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/allocation_listener.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

ProcessMutex reporters_mutex;  // Guards the list.
FailureReporter* oldest_reporter = nullptr;

// For a stream, or for a session whose buffers are full or too large to read.
MemoryUse RequestAlone(const Allocation& wanted) {
  std::vector<std::string_view> frames;
  for (const StackFrame* frame = wanted.details.stack; frame != nullptr; frame = frame->caller) {
    if (frame->text != nullptr) frames.emplace_back(frame->text);
  }
  MemoryUse use;
  use.device = MemoryLedger::DeviceName(wanted.device, "CUDA");
  use.peak = std::max<std::int64_t>(wanted.details.allocated_bytes, 0);
  use.reserved_at_peak = wanted.details.reserved_bytes;
  use.failed_bytes = wanted.bytes;
  use.failed_cause = UsersLine(frames);
  return use;
}

// It does not allocate.
void SayBareFailure(std::int64_t bytes) noexcept {
  std::array<char, 128> text{};
  static_cast<void>(std::snprintf(
      text.data(), text.size(),
      "keyway: Out of memory: %lld bytes were asked for. Too little is left to say more.",
      static_cast<long long>(bytes)));
  support::QuietWriteLine(STDERR_FILENO, text.data());
}

}  // namespace

void SayFailure(std::int64_t bytes,
                absl::FunctionRef<std::optional<MemoryUse>()> describe) noexcept {
  // The report allocates, and so may itself fail inside the program's allocator.
  static __thread bool is_reporting = false;
  if (std::exchange(is_reporting, true)) return;
  const bool is_done = support::Try(nullptr, [describe] {
    const std::optional<MemoryUse> use = describe();
    if (!use) return;
    static std::atomic<std::size_t> latest{0};
    const std::size_t request = std::hash<std::string>()(FailureSentence(*use));
    if (latest.exchange(request) != request)
      support::QuietWriteAll(STDERR_FILENO, FormatFailure(*use));
  });
  if (!is_done) SayBareFailure(bytes);
  is_reporting = false;
}

FailureReporter::FailureReporter(std::function<Profile()> snapshot)
    : snapshot_(std::move(snapshot)) {
  on_failure_in_session = [](const Allocation& wanted) {
    SayFailure(wanted.bytes, [&wanted]() -> std::optional<MemoryUse> {
      const ProcessMutexLock lock(reporters_mutex);
      if (oldest_reporter == nullptr) return std::nullopt;
      const Profile profile = oldest_reporter->snapshot_();
      if (ProfileData::Undecoded(profile).IsTooLargeToDecode()) return RequestAlone(wanted);
      const std::optional<MemoryUse> use = MemoryAtFailure(profile);
      return use && use->failed_bytes == wanted.bytes ? *use : RequestAlone(wanted);
    });
  };
  const ProcessMutexLock lock(reporters_mutex);
  FailureReporter** link = &oldest_reporter;
  while (*link != nullptr) link = &(*link)->newer_;
  *link = this;
}

FailureReporter::~FailureReporter() {
  const ProcessMutexLock lock(reporters_mutex);
  FailureReporter** link = &oldest_reporter;
  while (*link != this) link = &(*link)->newer_;
  *link = newer_;
}

}  // namespace keyway::profiler::internal
