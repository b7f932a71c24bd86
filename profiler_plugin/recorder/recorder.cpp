// The callbacks that record an event. Each has a fast path, which writes to the current chunk, and
// a slow path (StartAny and EndSlowly), which handles everything else.

#include "keyway/profiler_plugin/recorder/recorder.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <optional>
#include <string_view>

#include "absl/base/casts.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/value.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/loaded_code.h"
#include "keyway/support/stack_trace.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kUsualInputBytes = 1024;

std::size_t SlotOf(void* context) { return reinterpret_cast<std::uintptr_t>(context); }

// `kQuick` says that the thread-local variable is in static TLS. Reaching it then needs no function
// call, so the caller has no registers to save.
template <bool kQuick>
[[gnu::always_inline]] inline ThreadLogs& Logs() {
  return kQuick ? ThisThreadsLogs::GetQuickly() : ThisThreadsLogs::Get();
}

[[gnu::always_inline]] inline Subject SubjectOf(const Event& event) {
  if (event.kind() != Event::Kind::kOperator) return {false, event.scope_id(), 0};
  return {true, event.op()->id(),
          (Word{event.key_name_id()} << kKeyBits) | event.backend_name_id()};
}

std::size_t ArgumentWords(ScopeArguments arguments) {
  std::size_t words = 0;
  for (const ScopeArgument& each : arguments)
    words += WordsFor(sizeof(ArgumentRecord) + each.name().size() + each.text().size());
  return words;
}

Word* PutArguments(Word* out, ScopeArguments arguments) {
  const auto view = [](StringRef text) { return std::string_view(text.data(), text.size()); };
  for (const ScopeArgument& each : arguments) {
    const bool is_real = each.kind() == ScopeArgument::Kind::kFloat;
    const ArgumentRecord record{
        is_real ? absl::bit_cast<std::uint64_t>(each.real()) : each.unsigned_integer(),
        static_cast<Word>(each.kind()), static_cast<Word>(each.name().size())};
    out = PutBytes(out, Tag::kArgument, BytesOf(record), view(each.name()), view(each.text()));
  }
  return out;
}

// Collects the detail records of a start, so that their size is known before they are written.
class Details {
 public:
  void Add(Tag tag, std::string_view bytes) {
    items_[count_++] = {tag, bytes.data(), bytes.size()};
    words_ += WordsFor(bytes.size());
  }
  std::size_t words() const { return words_; }
  Word* Write(Word* out) const {
    for (std::size_t i = 0; i < count_; ++i) {
      out = PutBytes(out, items_[i].tag, {items_[i].data, items_[i].size});
    }
    return out;
  }

 private:
  struct Item {
    Tag tag;
    const char* data;
    std::size_t size;
  };
  std::array<Item, 3> items_;
  std::size_t count_ = 0;
  std::size_t words_ = 0;
};

// Marks the time during which the recorder gathers an event's details. What the thread allocates
// and frees meanwhile is the recorder's doing, and is not recorded.
class Describing {
 public:
  explicit Describing(ThreadLogs& logs) : logs_(logs) { ++logs_.describing; }
  Describing(const Describing&) = delete;
  Describing& operator=(const Describing&) = delete;
  ~Describing() { --logs_.describing; }

 private:
  ThreadLogs& logs_;
};

// Throws std::bad_alloc if the inputs outgrow the encoder's buffer, and there is no memory.
[[gnu::always_inline]] inline void Encode(const Arguments& arguments, InputEncoder& encoder) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    try {
      arguments[i].Describe(encoder);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      // If a Describe throws, the event is kept, with whatever had been encoded.
      support::RethrowIfCancelled();
    }
    encoder.EndInput();
  }
}

// Counts an event that a signal handler made while its thread's log may be half written.
void CountInterruption(std::size_t slot) {
  if (IsThisThreadWanted(slot)) Recording::InSlot(slot).losses().Add(Loss::kSignalHandler);
}

// The slow path, which can start any event. Returns the event's token, or 0 if it is not recorded.
[[gnu::noinline]] std::uint64_t StartAny(const Event& event, void* context) {
  const std::size_t slot = SlotOf(context);
  if (Logs<false>().is_appending) return CountInterruption(slot), 0;
  const RecorderLock::DuringFork during_fork = WaitUnlessForking();
  ThreadLog* const log = AttachLog(slot, true, during_fork);
  if (log == nullptr) return 0;
  log->latest_token = 0;
  if (log->is_full()) return log->losses.Add(Loss::kCap), 0;

  const Describing describing(Logs<false>());
  Details details;
  std::array<char, kUsualInputBytes> buffer;
  InputEncoder encoder(buffer.data(), buffer.size());
  std::array<const void*, kMaxNativeFrames + 1> frames;
  const std::optional<std::int64_t> graph_id = event.graph_id();
  const void* const stack_pointer = __builtin_dwarf_cfa();
  const StackFrame* const host_stack = event.stack();
  try {
    if (event.kind() == Event::Kind::kOperator) {
      if (!log->IsOnOwnStack(stack_pointer)) details.Add(Tag::kFiber, BytesOf(stack_pointer));
      if (log->options.shapes) {
        Encode(event.args(), encoder);
        details.Add(Tag::kInputs, encoder.bytes());
      }
    } else if (event.scope_id() == 0) {
      details.Add(Tag::kName, event.name());
      if (graph_id) details.Add(Tag::kGraphId, BytesOf(*graph_id));
    }
    if (log->options.stacks && host_stack != nullptr) {
      details.Add(Tag::kHostStack, BytesOf(host_stack));
    } else if (log->options.stacks) {
      const std::size_t size =
          std::min(support::CaptureStack(absl::MakeSpan(frames)).size(), kMaxNativeFrames);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      frames[size] = reinterpret_cast<const void*>(support::CodeVersion());
      details.Add(Tag::kStack,
                  {reinterpret_cast<const char*>(frames.data()), (size + 1) * sizeof(void*)});
    }
  } catch (const std::bad_alloc&) {
    return log->losses.Add(Loss::kNoMemory), 0;
  }

  const std::size_t words =
      kMaxStartWords + details.words() + ArgumentWords(event.scope_arguments());
  Word* const at = Reserve(slot, *log, words, true, during_fork);
  if (at == nullptr) return 0;
  const Subject subject = SubjectOf(event);
  Word* const first_detail = log->PutStart(at, subject);
  Word* const end = PutArguments(details.Write(first_detail), event.scope_arguments());
  return log->latest_token =
             log->CommitStart(subject, first_detail, end, ReadTicks(log->options.clock));
}

// The two fast paths for a start. Reading the cycle counter is slow, so they read it first, and the
// processor does the rest of the work while that read is in flight.

// Starts a repeated scope that has no arguments, fits the current chunk and needs no stack trace.
template <TickSource kSource, bool kQuick>
[[gnu::noinline]] std::uint64_t StartScopeQuickly(const Event& event, void* context) {
  const std::uint64_t ticks = ReadTicks(kSource);
  ThreadLog* const log = Logs<kQuick>().writable[SlotOf(context)];
  if (__builtin_expect(log == nullptr, 0)) return StartAny(event, context);
  Word* const at = log->cursor();
  const Subject subject{false, event.scope_id(), 0};
  if (__builtin_expect(
          subject.id == 0 || !event.scope_arguments().empty() || !log->HasRoom(at, kMaxStartWords),
          0))
    return StartAny(event, context);
  Word* const end = log->PutStart(at, subject);
  return log->CommitStart(subject, end, end, ticks);
}

// Starts an operator that is on the thread's own stack, and not on a fiber's. With `kShapes`, the
// inputs are encoded straight into the log, and the clock is read afterwards so that the encoding
// does not count towards the operator's time.
template <TickSource kSource, bool kQuick, bool kShapes>
[[gnu::aligned(64)]] std::uint64_t StartQuickly(const Event& event, void* context) {
  if (__builtin_expect(event.kind() != Event::Kind::kOperator, 0))
    return StartScopeQuickly<kSource, kQuick>(event, context);
  constexpr std::size_t kWords = kMaxStartWords + (kShapes ? WordsFor(kUsualInputBytes) : 0);
  const std::uint64_t ticks = kShapes ? 0 : ReadTicks(kSource);
  const Subject subject = SubjectOf(event);
  ThreadLogs& logs = Logs<kQuick>();
  ThreadLog* const log = logs.writable[SlotOf(context)];
  if (__builtin_expect(log == nullptr, 0)) return StartAny(event, context);
  Word* const at = log->cursor();
  // `event` is a local variable of the operator's call, so its address tells which stack the call
  // is on. If that does not seem to be the thread's own, StartAny checks the stack pointer itself.
  if (__builtin_expect(!log->HasRoom(at, kWords) || !log->IsOnOwnStack(&event), 0))
    return StartAny(event, context);
  Word* const details = log->PutStart(at, subject);
  if (!kShapes) return log->CommitStart(subject, details, details, ticks);

  char* const in_place = reinterpret_cast<char*>(details + 1);
  const Describing describing(logs);
  InputEncoder encoder(in_place, kUsualInputBytes);
  try {
    Encode(event.args(), encoder);
  } catch (const std::bad_alloc&) {
    return log->losses.Add(Loss::kNoMemory), 0;
  }
  // Inputs that outgrew the room have moved to the heap. Nothing is committed yet, so start again.
  if (encoder.bytes().data() != in_place) return StartAny(event, context);
  Word* const end = log->FinishInputs(details, encoder.bytes().size(), subject.id);
  return log->CommitStart(subject, details, end, ReadTicks(kSource));
}

// Ends an event whose end does not fit the current chunk, or whose start is in another log.
[[gnu::cold, gnu::noinline]] void EndSlowly(std::size_t slot, std::uint64_t token,
                                            std::uint64_t ticks) {
  if (token == 0) return;
  ThreadLog* const own = Logs<false>().is_appending ? nullptr : Logs<false>().held[slot];
  if (own != nullptr && own->Issued(token) && !own->HasRoomForEnd(own->cursor())) {
    if (Word* const at = own->TryReuseOldest(kMaxEndWords)) return own->CommitEnd(at, token, ticks);
  }
  const RecorderLock lock(WaitUnlessForking());
  if (lock.is_held()) Recording::InSlot(slot).End(own, token, ticks);
}

template <TickSource kSource, bool kQuick>
[[gnu::aligned(64)]] void End(const Event& /*event*/, void* context, std::uint64_t token) {
  const std::uint64_t ticks = ReadTicks(kSource);
  ThreadLog* const log = Logs<kQuick>().writable[SlotOf(context)];
  if (__builtin_expect(log == nullptr || !log->Issued(token), 0))
    return EndSlowly(SlotOf(context), token, ticks);
  Word* const at = log->cursor();
  if (__builtin_expect(!log->HasRoomForEnd(at), 0)) return EndSlowly(SlotOf(context), token, ticks);
  log->CommitEnd(at, token, ticks);
}

template <TickSource kSource, bool kQuick>
Callbacks QuickCallbacks(bool shapes) {
  return {shapes ? &StartQuickly<kSource, kQuick, true> : &StartQuickly<kSource, kQuick, false>,
          &End<kSource, kQuick>};
}

// Append for one recording. The fences keep the compiler from reordering the stores, so a signal
// handler that interrupts this finds the log marked as busy.
void AppendTo(std::size_t slot, Tag tag, std::string_view bytes, std::string_view text) {
  const bool is_event = IsInstant(tag);
  const auto during_fork =
      tag == Tag::kAllocation ? RecorderLock::DuringFork::kGiveUp : WaitUnlessForking();
  ThreadLogs& logs = Logs<false>();
  logs.is_appending = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ThreadLog* const log = AttachLog(slot, is_event, during_fork);
  logs.writable[slot] = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (log != nullptr && (tag != Tag::kAllocation || log->options.memory)) {
    if (Word* const at =
            Reserve(slot, *log, WordsFor(bytes.size() + text.size()), is_event, during_fork)) {
      if (is_event) log->NextToken();
      Word* const end = PutBytes(at, tag, bytes, text);
      if (is_event || tag == Tag::kHandOver) {
        const std::uint64_t ticks = ReadTicks(log->options.clock);
        std::memcpy(at + 1, &ticks, sizeof(ticks));
      }
      log->Commit(end);
    }
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  logs.writable[slot] = log;
  logs.is_appending = false;
}

void Rerouted(const Event& event, void* context, bool falls_back) noexcept {
  const RerouteRecord record{event.op()->id(), event.backend_name_id(), falls_back};
  if (!Logs<false>().is_appending) AppendTo(SlotOf(context), Tag::kReroute, BytesOf(record), {});
}

// Runs in ThreadState::Capture(). Returns the hand-over's id, whose top bits are the recording's.
std::uint64_t HandOver(void* context) noexcept {
  static std::atomic<std::uint64_t> count{0};
  constexpr std::uint64_t kCountMask = (std::uint64_t{1} << Recording::kIdShift) - 1;
  const std::size_t slot = SlotOf(context);
  if (!IsThisThreadWanted(slot)) return 0;
  const HandOverRecord record{0, (Recording::InSlot(slot).id() << Recording::kIdShift) |
                                     (count.fetch_add(1, std::memory_order_relaxed) & kCountMask)};
  Append(1U << slot, Tag::kHandOver, BytesOf(record));
  return record.id;
}

// Runs on the worker, as it enters and as it leaves a ScopedThreadState made from hand-over `id`.
void TakeOver(void* context, std::uint64_t id, bool begins) noexcept {
  const std::size_t slot = SlotOf(context);
  const std::uint64_t recording_id = id >> Recording::kIdShift;
  if (recording_id != Recording::InSlot(slot).id()) return;  // That recording has stopped.
  TakeOverState& state = Logs<false>().take_over[slot];
  if (state.recording_id != recording_id) state = {recording_id, 0};
  // A fiber may enter a ScopedThreadState on one thread and leave it on another.
  if (!begins && state.depth == 0) return;
  // A reader that holds the lock may have read the other thread's log before the hand-over was
  // written there. Wait for the reader to finish, so that it never sees a take-over without its
  // hand-over.
  if (begins && IsRecorderLockHeld()) const RecorderLock wait(WaitUnlessForking());

  // The depth goes up before the record is written, and down after it. A recording of one thread
  // wants a worker's records only while the depth is above zero.
  if (begins) ++state.depth;
  Append(1U << slot, Tag::kTakeOver,
         BytesOf(begins ? TakeOverRecord{id, state.depth} : TakeOverRecord{0, state.depth - 1}));
  if (!begins && --state.depth == 0 && !IsThisThreadWanted(slot))
    Logs<false>().writable[slot] = nullptr;
}

}  // namespace

Callbacks RecorderCallbacks(std::size_t slot, const RecordingOptions& options) {
  const bool shapes = options.log.shapes;
  Callbacks callbacks = QuickCallbacks<TickSource::kSystemClock, false>(shapes);
  if (options.log.clock == TickSource::kCycleCounter) {
    callbacks = ThisThreadsLogs::Prepare()
                    ? QuickCallbacks<TickSource::kCycleCounter, true>(shapes)
                    : QuickCallbacks<TickSource::kCycleCounter, false>(shapes);
  }
  if (options.log.stacks || options.tokens) callbacks.start = &StartAny;
  callbacks.missed = [](const Event& /*event*/, void* context) {
    CountInterruption(SlotOf(context));
  };
  callbacks.hand_over = &HandOver;
  callbacks.take_over = &TakeOver;
  callbacks.rerouted = &Rerouted;
  callbacks.context = reinterpret_cast<void*>(slot);  // NOLINT(performance-no-int-to-ptr)
  callbacks.reads_inputs = shapes;
  callbacks.reads_stacks = options.log.stacks;
  callbacks.may_block = false;
  // Stop() must not wait for a thread that a signal or a Describe has stalled in a callback.
  callbacks.is_immortal = true;
  return callbacks;
}

void Append(unsigned slots, Tag tag, std::string_view bytes, std::string_view text) noexcept {
  if (slots == 0) return;
  const bool log_may_be_half_written = Logs<false>().is_appending || HasInterruptedACallback();
  if (Logs<false>().describing != 0 && !log_may_be_half_written) return;
  for (; slots != 0; slots &= slots - 1) {
    const std::size_t slot = __builtin_ctz(slots);
    if (!log_may_be_half_written) {
      AppendTo(slot, tag, bytes, text);
    } else if (IsInstant(tag)) {
      CountInterruption(slot);
    }
  }
}

std::uint64_t LatestToken(std::size_t slot) noexcept {
  const ThreadLog* const log = Logs<false>().writable[slot];
  return log != nullptr ? log->latest_token : 0;
}

}  // namespace keyway::profiler::internal
