#include "keyway/profiler_plugin/recorder/recording.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {
namespace {

// A token is 16 bits for the recording, 20 for the log and 28 for the event. Each wraps round.
constexpr int kLogBits = 20;
constexpr std::uint64_t kMaxRecordingId = 0xFFFF;
constexpr std::size_t kExitedLogsInARing = 16;

std::array<std::shared_ptr<Recording>, kSlotCount>& MutableSlots() {
  static absl::NoDestructor<std::array<std::shared_ptr<Recording>, kSlotCount>> slots;
  return *slots;
}

}  // namespace

std::atomic<unsigned> Recording::taken_slots{0};
std::atomic<unsigned> Recording::memory_slots{0};

Capture::~Capture() {
  const RecorderLock lock;
  logs.clear();
}

const std::array<std::shared_ptr<Recording>, kSlotCount>& Recording::Slots() {
  return MutableSlots();
}

std::shared_ptr<Recording> Recording::Start(const RecordingOptions& options) {
  static std::uint64_t last_id = 0;
  const RecorderLock lock;
  auto& slots = MutableSlots();
  const auto slot =
      static_cast<std::size_t>(std::find(slots.begin(), slots.end(), nullptr) - slots.begin());
  if (slot == kSlotCount) {
    throw Error(absl::StrCat("keyway: ", kSlotCount, " profiler sessions are recording, which is ",
                             "the limit. Stop one first."));
  }
  last_id = (last_id % kMaxRecordingId) + 1;
  slots[slot] = std::make_shared<Recording>(options, slot, last_id);
  taken_slots |= 1U << slot;
  if (options.memory) memory_slots |= 1U << slot;
  return slots[slot];
}

Recording::Recording(const RecordingOptions& options, std::size_t slot, std::uint64_t id)
    : options_(options), slot_(slot), id_(id), budget_{options.max_bytes, options.ring_bytes} {}

Capture Recording::Take(bool stop) {
  Capture capture;
  const RecorderLock lock;
  if (stop) {
    stopped_ = true;
    taken_slots &= ~(1U << slot_);
    memory_slots &= ~(1U << slot_);
    MutableSlots()[slot_] = nullptr;
  }
  capture.logs.reserve(logs_.size());
  for (const auto& [tag, log] : logs_) {
    capture.logs.push_back(log->View());
    if (stop) log->Close();
  }
  if (stop) logs_.clear();
  capture.first = first_;
  capture.last = ClockSample::Take(tick_source_);
  capture.dropped_events = dropped_events_;
  return capture;
}

std::shared_ptr<ThreadLog> Recording::AddLogForThisThread() {
  if (logs_.size() >> kLogBits != 0) return nullptr;
  std::uint64_t tag = 0;
  do {
    tag = ((id_ << kLogBits) | (log_count_++ % (1U << kLogBits))) << kDataBits;
  } while (logs_.count(tag) != 0);
  return logs_.emplace(tag, std::make_shared<ThreadLog>(tag)).first->second;
}

void Recording::OnThreadExit(ThreadLog& log) {
  if (stopped()) return;
  log.Identify();
  if (log.bytes() > 0 && options_.ring_bytes == 0) return;
  const auto discard = [this](std::uint64_t tag) {
    const auto gone = logs_.extract(tag);
    dropped_events_ += gone.mapped()->events_made();
    budget_.used_bytes -= gone.mapped()->bytes();
  };
  if (log.bytes() == 0) return discard(log.tag());
  // Threads that have ended leave at least half the cap to those that have not.
  exited_.push_back(log.tag());
  const std::size_t most =
      std::min(kExitedLogsInARing, options_.max_bytes / 2 / options_.ring_bytes);
  for (; exited_.size() > most; exited_.pop_front()) discard(exited_.front());
}

ThreadLog* Recording::FindIssuer(std::uint64_t token) {
  const auto found = logs_.find(token & ~std::uint64_t{kDataMask});
  return found == logs_.end() ? nullptr : found->second.get();
}

}  // namespace keyway::profiler::internal
