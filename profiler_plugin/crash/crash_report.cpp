#include "keyway/profiler_plugin/crash/crash_report.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/debugging/symbolize.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/open_events.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/support/fixed_text.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/stack_trace.h"

namespace keyway::profiler::internal {
namespace {

using support::FixedText;

constexpr std::size_t kMaxOpen = 1024;  // Deeper events are only counted.
constexpr std::size_t kOpenShown = 24;  // Only the innermost are shown.
constexpr std::size_t kFinishedShown = 8;
constexpr std::size_t kMaxFrames = 64;
// How many threads are shown besides the one that crashed.
constexpr std::size_t kThreadsShown = 8;

// Once stderr has stayed full for a second, the rest of the report is left out, so that the process
// dies.
bool is_output_stuck = false;

template <class Fill>
void PrintLine(Fill fill) {
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  is_output_stuck = is_output_stuck || poll(&output, 1, 1000) == 0;
  if (is_output_stuck) return;
  std::array<char, 400> buffer;
  FixedText line(buffer.data(), buffer.size() - 1);
  fill(line);
  buffer[line.view().size()] = '\n';
  support::QuietWrite(STDERR_FILENO, {buffer.data(), line.view().size() + 1});
}

void PrintText(std::string_view text) {
  PrintLine([text](FixedText& line) { line.Add(text); });
}

// Finds a log's open events and its latest finished ones, without allocating.
class Replay {
 public:
  void Read(const ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    open_.Clear();
    too_deep_ = finished_count_ = 0;
    log.ForEachChunk([this](const Chunk& chunk, absl::Span<const Word> words) {
      ReadRecords(words, chunk.first, *this);
      for (const ForeignEnd* end = chunk.foreign_ends; end != nullptr; end = end->next)
        OnEnd(end->number, end->ticks);
    });
  }
  bool has_open_events() const { return !open_.empty(); }

  void OnStart(const Start& start) { too_deep_ += open_.Push({start, false}) ? 0 : 1; }

  void OnEnd(Word low_bits, std::uint64_t ticks) {
    if (OpenStart* const found = open_.Find(low_bits)) {
      finished_[finished_count_++ % kFinishedShown] = {*found, ticks};
      open_.Remove(*found);
    } else if (too_deep_ > 0) {
      --too_deep_;
    }
  }

  void OnOther(Record /*record*/) {}

  void Print(const TickConverter& clock, std::uint64_t now_ticks) const {
    PrintText(has_open_events() ? "  in flight, innermost first:" : "  nothing in flight");
    PrintSkipped(too_deep_);
    std::size_t shown = 0;
    for (const OpenStart* open = open_.end(); open != open_.begin() && shown < kOpenShown;) {
      --open;
      if (!open->has_ended) PrintEvent(*open, clock, now_ticks);
      shown += open->has_ended ? 0 : 1;
    }
    PrintSkipped(open_.open_count() - shown);
    if (finished_count_ > 0) PrintText("  finished, latest first:");
    for (std::size_t i = 1; i <= std::min(finished_count_, kFinishedShown); ++i) {
      const Item& item = finished_[(finished_count_ - i) % kFinishedShown];
      PrintEvent(item.start, clock, item.end_ticks);
    }
  }

 private:
  struct Item {
    Start start;
    std::uint64_t end_ticks;
  };

  static void PrintSkipped(std::size_t count) {
    if (count == 0) return;
    PrintLine([count](FixedText& line) { line.Add("    (").AddNumber(count).Add(" more)"); });
  }

  static void PrintEvent(const Start& start, const TickConverter& clock, std::uint64_t end_ticks) {
    PrintLine([&](FixedText& line) {
      line.Add("    ");
      if (!start.subject.is_operator) {
        line.AddStartOf(start.Scope().name, 200);
      } else if (const std::optional<Operator> op = FindOperatorById(start.subject.id)) {
        line.AddPrintable(op->full_name());
        if (start.subject.key_name_id() != Key().index()) {
          line.Add(" [").AddPrintable(FindKeyNameById(start.subject.key_name_id())).Add("]");
        }
      }
      const auto ns = clock.TicksToUnixNs(end_ticks) - clock.TicksToUnixNs(start.ticks);
      line.Add(", ").AddNumber(std::max<std::int64_t>(ns, 0) / 1000).Add(" us");
    });
  }

  OpenEvents<OpenStart, kMaxOpen> open_;
  std::size_t too_deep_;
  std::array<Item, kFinishedShown> finished_;
  std::size_t finished_count_;
};

Replay replay;  // Too large for a signal stack.

// Prefers a ring, since any other recording may have filled up long ago. Streams are skipped,
// because they keep no history. Returns null if no recording is suitable.
const Recording* ChooseRecording() ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  const Recording* chosen = nullptr;
  for (std::size_t slot = 0; slot < kSlotCount; ++slot) {
    const Recording& recording = Recording::InSlot(slot);
    if (recording.is_recording() && !recording.options().is_stream &&
        (chosen == nullptr || recording.options().ring_bytes != 0))
      chosen = &recording;
  }
  return chosen;
}

// Prints what `replay` has just read from `log`.
void PrintThread(const Recording& recording, const ThreadLog& log, bool has_crashed)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  PrintLine([&](FixedText& line) {
    line.Add("thread ").AddNumber(log.thread.id).Add(" (").AddPrintable(log.thread.name.data());
    line.Add(has_crashed ? "), which crashed:" : "):");
  });
  if (log.is_full()) PrintText("  its log is full, so this is out of date; use a ring");
  const ClockSample now = ClockSample::Take(recording.options().log.clock);
  replay.Print({recording.first_sample(), now}, now.ticks);
}

void PrintCrashingThread(const Recording& recording, std::int64_t thread_id)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  recording.ForEachLog([&](const ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    if (log.thread.id != thread_id || !log.has_thread()) return;
    replay.Read(log);
    PrintThread(recording, log, true);
  });
}

// Threads with open events come first. Reading thousands of logs would delay the process's death,
// and so its restart. The reading therefore stops after a second.
void PrintOtherThreads(const Recording& recording, std::int64_t thread_id)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  const std::int64_t deadline_ns = MonotonicNs() + 1'000'000'000;
  std::size_t shown = 0;
  std::size_t others = 0;
  for (const bool busy : {true, false}) {
    others = 0;
    recording.ForEachLog([&](const ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
      if (log.thread.id == thread_id || !log.has_thread()) return;
      ++others;
      if (shown == kThreadsShown || MonotonicNs() > deadline_ns) return;
      replay.Read(log);
      if (replay.has_open_events() != busy) return;
      PrintThread(recording, log, false);
      ++shown;
    });
  }
  if (others == shown) return;
  PrintLine(
      [&](FixedText& line) { line.Add("(").AddNumber(others - shown).Add(" more threads)"); });
}

// Boost.Stacktrace can walk the stack in a signal handler, but only Abseil can name frames there.
void PrintStack() {
  PrintText("C++ stack:");
  std::array<const void*, kMaxFrames + 2> room;
  const absl::Span<const void*> frames = support::CaptureStack(absl::MakeSpan(room));
  for (const void* address : frames.subspan(0, kMaxFrames)) {
    std::array<char, 300> name{};
    if (!absl::Symbolize(static_cast<const char*>(address) - 1, name.data(), name.size())) {
      name[0] = 0;
    }
    PrintLine([&](FixedText& line) {
      line.Add("    0x").AddNumber(reinterpret_cast<std::uintptr_t>(address), 16).Add(" ");
      line.AddPrintable(name.data());
    });
  }
  if (frames.size() > kMaxFrames) PrintText("    ...");
}

std::atomic<void (*)(PrintFrame)> read_interpreters_stack{nullptr};

void PrintInterpretersStack() {
  static bool has_heading = false;
  has_heading = false;
  if (const auto read = read_interpreters_stack.load()) {
    read([](std::string_view file, int number, std::string_view function) {
      if (!std::exchange(has_heading, true)) PrintText("Python stack:");
      PrintLine([&](FixedText& line) {
        line.Add("    ").AddPrintable(file).Add("(").AddNumber(number).Add("): ").AddPrintable(
            function);
      });
    });
  }
}

}  // namespace

void PrepareCrashReport() {
  std::array<const void*, 4> frames;
  support::CaptureStack(absl::MakeSpan(frames));  // Loads and starts the unwinder.
}

void PrintCrashReport(int signal) noexcept {
  // If stderr is a pipe, another thread may fill it between PrintLine's poll and its write, which
  // would then block for ever. This timer kills the process in that case.
  sigevent on_timeout{};
  on_timeout.sigev_notify = SIGEV_SIGNAL;
  on_timeout.sigev_signo = SIGKILL;
  int timer = -1;
  const itimerspec timeout{{}, {30, 0}};
  const bool has_timer = syscall(SYS_timer_create, CLOCK_MONOTONIC, &on_timeout, &timer) == 0;
  if (has_timer) syscall(SYS_timer_settime, timer, 0, &timeout, nullptr);

  is_output_stuck = false;
  PrintLine(
      [signal](FixedText& line) { line.Add("keyway: crashed with signal ").AddNumber(signal); });
  {
    const RecorderFreeze freeze;
    const Recording* const recording = freeze.succeeded() ? ChooseRecording() : nullptr;
    const std::int64_t thread_id = syscall(SYS_gettid);
    if (recording == nullptr) {
      PrintText(freeze.succeeded() ? "No profiler session is recording."
                                   : "The recorder is busy, and cannot be read.");
    }
    if (recording != nullptr) PrintCrashingThread(*recording, thread_id);
    PrintStack();
    if (recording != nullptr) PrintOtherThreads(*recording, thread_id);
  }
  // This comes last, since the frames may be what the crash has damaged.
  PrintInterpretersStack();
  if (has_timer) syscall(SYS_timer_delete, timer);
}

}  // namespace keyway::profiler::internal

void keyway::profiler::SetCrashStackReader(void (*read)(PrintFrame print)) noexcept {
  internal::read_interpreters_stack = read;
}
