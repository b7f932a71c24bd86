// Writes the records that are not starts or ends.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_APPEND_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_APPEND_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

// Counts an event that a signal handler made while its thread's log may be half written.
inline void CountInterruption(std::size_t slot) {
  if (IsThisThreadWanted(slot)) Recording::InSlot(slot).losses().Add(Loss::kSignalHandler);
}

// Append for one recording. It is inlined, so that a record of a known size is copied in place. The
// fences keep the compiler from reordering the stores, so a signal handler that interrupts this
// finds the log marked as busy.
[[gnu::always_inline]] inline void AppendTo(ThreadLogs& logs, std::size_t slot, Tag tag,
                                            std::string_view bytes, std::string_view text = {}) {
  const bool is_event = IsInstant(tag);
  const std::size_t words = WordsFor(bytes.size() + text.size());
  const auto during_fork = [tag] {
    return tag == Tag::kAllocation ? RecorderLock::DuringFork::kGiveUp : WaitUnlessForking();
  };
  logs.is_appending = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ThreadLog* log = logs.writable[slot];
  if (log == &no_log || log->is_closed()) log = AttachLog(slot, is_event, during_fork());
  logs.writable[slot] = &no_log;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (log != nullptr && (tag != Tag::kAllocation || log->options.memory)) {
    Word* at = log->cursor();
    if (!log->HasRoom(at, words)) at = Reserve(slot, *log, words, is_event, during_fork());
    if (at != nullptr) {
      Word* const end = PutBytes(at, tag, bytes, text);
      if (IsTimed(tag)) {
        const std::uint64_t ticks = ReadTicks(log->options.clock);
        std::memcpy(at + 1, &ticks, sizeof(ticks));
      }
      is_event ? static_cast<void>(log->CommitEvent(end)) : log->Commit(end);
    }
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (log != nullptr) logs.writable[slot] = log;
  logs.is_appending = false;
}

// Writes a record to this thread's log in each of `slots`, which is a bit mask. The record holds
// `bytes` and then `text`. If its struct begins with a `ticks` field, that field is filled in here,
// since recordings may use different clocks. This runs none of the program's code, and waits for
// none of the program's locks.
[[gnu::always_inline]] inline void Append(unsigned slots, Tag tag, std::string_view bytes,
                                          std::string_view text = {}) noexcept {
  if (slots == 0) return;
  ThreadLogs& logs = ThisThreadsLogs::Get();
  const bool log_may_be_half_written = logs.is_appending || HasInterruptedACallback();
  if (logs.describing != 0 && !log_may_be_half_written) return;
  for (; slots != 0; slots &= slots - 1) {
    const std::size_t slot = __builtin_ctz(slots);
    if (!log_may_be_half_written) {
      AppendTo(logs, slot, tag, bytes, text);
    } else if (IsInstant(tag)) {
      CountInterruption(slot);
    }
  }
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_APPEND_H_
