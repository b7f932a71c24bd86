#include "keyway/profiler_plugin/capture/crash_report.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/debugging/symbolize.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/recorder/clock.h"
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
constexpr std::size_t kOpenShown = 24;  // The innermost.
constexpr std::size_t kFinishedShown = 8;
constexpr std::size_t kMaxFrames = 64;

template <class Fill>
void PrintLine(Fill fill) {
  std::array<char, 400> buffer;
  FixedText line(buffer.data(), buffer.size() - 1);
  fill(line);
  buffer[line.view().size()] = '\n';
  support::QuietWriteAll(STDERR_FILENO, {buffer.data(), line.view().size() + 1});
}

void PrintText(std::string_view text) {
  PrintLine([text](FixedText& line) { line.Add(text); });
}

// Replays a log in fixed memory.
class Replay {
 public:
  void Read(const ThreadLog& log) {
    log_ = &log;
    open_count_ = too_deep_ = finished_count_ = 0;
    log.ForEachSegment([this](absl::Span<const Word> words, std::uint64_t first_number) {
      ReadRecords(words, first_number, *this);
    });
  }

  void OnStart(const Start& start) {
    if (log_->EndedElsewhere(start.number)) return;
    if (open_count_ == kMaxOpen) {
      ++too_deep_;
    } else {
      open_[open_count_++] = {start.record.begin(), start.end, start.number, 0};
    }
  }

  void OnEnd(Record record) {
    if (too_deep_ > 0) {
      --too_deep_;
      return;
    }
    for (std::size_t i = open_count_; i-- > 0;) {
      if ((open_[i].number & kDataMask) != record.data()) continue;
      open_[i].end_ticks = record.ticks();
      finished_[finished_count_++ % kFinishedShown] = open_[i];
      std::copy(open_.begin() + i + 1, open_.begin() + open_count_, open_.begin() + i);
      --open_count_;
      return;
    }
  }

  void OnOther(Record /*record*/) {}

  void Print(const TickConverter& clock, std::uint64_t now_ticks) const {
    const std::size_t shown = std::min(open_count_, kOpenShown);
    PrintText(shown > 0 ? "  in flight, innermost first:" : "  nothing in flight");
    PrintSkipped(too_deep_);
    for (std::size_t i = 1; i <= shown; ++i) PrintEvent(open_[open_count_ - i], clock, now_ticks);
    PrintSkipped(open_count_ - shown);
    if (finished_count_ > 0) PrintText("  finished, latest first:");
    for (std::size_t i = 1; i <= std::min(finished_count_, kFinishedShown); ++i) {
      const Item& item = finished_[(finished_count_ - i) % kFinishedShown];
      PrintEvent(item, clock, item.end_ticks);
    }
  }

 private:
  struct Item {
    const Word* begin;
    const Word* end;
    std::uint64_t number;
    std::uint64_t end_ticks;
  };

  static void PrintSkipped(std::size_t count) {
    if (count == 0) return;
    PrintLine([count](FixedText& line) { line.Add("    (").AddNumber(count).Add(" more)"); });
  }

  static void PrintEvent(const Item& item, const TickConverter& clock, std::uint64_t end_ticks) {
    const Start start{Record(item.begin), item.end, item.number};
    PrintLine([&](FixedText& line) {
      line.Add("    ");
      if (start.record.tag() == Tag::kScope) {
        line.AddPrintable(start.Scope().name.substr(0, 200));
      } else if (const std::optional<Operator> op = FindOperatorById(start.record.operator_id())) {
        line.AddPrintable(op->full_name());
        for (const Key key : KeySet::All()) {
          if (key.index() == start.record.key_index()) {
            line.Add(" [").AddPrintable(key.name()).Add("]");
          }
        }
      }
      const auto ns = clock.TicksToUnixNs(end_ticks) - clock.TicksToUnixNs(start.record.ticks());
      line.Add(", ").AddNumber(std::max<std::int64_t>(ns, 0) / 1000).Add(" us");
    });
  }

  const ThreadLog* log_;
  std::array<Item, kMaxOpen> open_;
  std::size_t open_count_;
  std::size_t too_deep_;
  std::array<Item, kFinishedShown> finished_;
  std::size_t finished_count_;
};

Replay replay;  // Too large for a signal stack.

void PrintThreads() {
  const RecorderFreeze freeze;
  if (!freeze.succeeded()) return PrintText("The recorder is busy, and cannot be read.");
  const Recording* chosen = nullptr;
  for (const auto& recording : Recording::Slots()) {
    if (recording != nullptr && (chosen == nullptr || recording->options().ring_bytes != 0)) {
      chosen = recording.get();
    }
  }
  if (chosen == nullptr) return PrintText("No profiler session is recording.");

  const ClockSample now = ClockSample::Take(chosen->tick_source());
  const std::int64_t this_thread = syscall(SYS_gettid);
  for (const auto& entry : chosen->logs()) {
    const ThreadLog& log = *entry.second;
    PrintLine([&](FixedText& line) {
      line.Add("thread ").AddNumber(log.thread_id()).Add(" (").AddPrintable(log.thread_name());
      line.Add(log.thread_id() == this_thread ? "), which crashed:" : "):");
    });
    if (log.is_full()) PrintText("  its log is full, so this is out of date; use a ring");
    replay.Read(log);
    replay.Print({chosen->first_sample(), now}, now.ticks);
  }
}

// Boost.Stacktrace captures safely in a signal handler, but only Abseil can name the frames there.
void PrintStack() {
  PrintText("C++ stack:");
  std::array<const void*, kMaxFrames> frames;
  for (const void* address : support::CaptureStack(absl::MakeSpan(frames))) {
    std::array<char, 300> name{};
    if (!absl::Symbolize(static_cast<const char*>(address) - 1, name.data(), name.size())) {
      name[0] = 0;
    }
    PrintLine([&](FixedText& line) {
      line.Add("    0x").AddNumber(reinterpret_cast<std::uintptr_t>(address), 16).Add(" ");
      line.AddPrintable(name.data());
    });
  }
}

}  // namespace

void PrepareCrashReport() {
  std::array<const void*, 4> frames;
  support::CaptureStack(absl::MakeSpan(frames));  // Loads and starts the unwinder.
  const RecorderLock lock;
  Recording::Slots();
}

void PrintCrashReport(int signal) noexcept {
  PrintLine(
      [signal](FixedText& line) { line.Add("keyway: crashed with signal ").AddNumber(signal); });
  PrintThreads();
  PrintStack();
}

}  // namespace keyway::profiler::internal
