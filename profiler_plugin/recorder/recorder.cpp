// The callbacks that record an event. Each has a fast path, which writes to the current chunk, and
// a slow path (StartAny and EndAny), which handles everything else.

#include "keyway/profiler_plugin/recorder/recorder.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <string_view>

#include "absl/base/casts.h"
#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/inlined_callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/value.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/append.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/input_digest.h"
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
// If a Describe throws, the event is kept, with whatever had been encoded.
void Encode(const Arguments& arguments, InputEncoder& encoder) {
  for (const ValueView argument : arguments) {
    try {
      argument.Describe(encoder);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      support::RethrowIfCancelled();
    }
    encoder.EndInput();
  }
}

// Zero if a Describe throws.
[[gnu::always_inline]] inline std::uint64_t DigestOf(const Event& event) {
  if (const std::uint64_t given = event.inputs_digest()) return given;
  try {
    InputDigest digest;
    for (const ValueView argument : event.args()) {
      argument.Describe(digest);
      digest.EndInput();
    }
    return digest.digest();
  } catch (...) {
    support::RethrowIfCancelled();
    return 0;
  }
}

Word* PutSameInputs(Word* at, const Word* earlier) {
  at[0] = Head(Tag::kSameInputs, sizeof(Word));
  at[1] = static_cast<Word>(at - earlier);
  return at + 2;
}

// The slow path, which can start any event. Returns the event's token, or 0 if it is not recorded.
// `digest` is that of the event's inputs if the caller has it, and otherwise zero.
[[gnu::noinline]] std::uint64_t StartAny(const Event& event, std::size_t slot,
                                         std::uint64_t digest = 0) {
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
  const bool has_inputs = log->options.shapes && event.kind() == Event::Kind::kOperator;
  try {
    if (event.kind() == Event::Kind::kOperator) {
      if (!log->IsOnOwnStack(stack_pointer)) details.Add(Tag::kFiber, BytesOf(stack_pointer));
      if (has_inputs && digest == 0) digest = DigestOf(event);
      if (has_inputs) Encode(event.args(), encoder);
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

  const std::size_t words = kMaxStartWords + details.words() +
                            ArgumentWords(event.scope_arguments()) +
                            (has_inputs ? WordsFor(sizeof(digest) + encoder.bytes().size()) : 0);
  Word* at = Reserve(slot, *log, words, true, during_fork);
  if (at == nullptr) return 0;
  const Word* const earlier = has_inputs && digest != 0 ? log->FindInputs(at, digest) : nullptr;
  at = log->PutStart(at, event, ReadTicks(log->options.clock));
  if (earlier != nullptr) {
    at = PutSameInputs(at, earlier);
  } else if (has_inputs) {
    // Inputs whose Describe threw have no digest, but readers tell inputs apart by one.
    if (digest == 0) digest = absl::HashOf(encoder.bytes());
    log->NoteInputs(at, digest);
    at = PutBytes(at, Tag::kInputs, BytesOf(digest), encoder.bytes());
  }
  at = PutArguments(details.Write(at), event.scope_arguments());
  return log->latest_token = log->CommitEvent(at);
}

// Ends an event whose end has no short form or does not fit the current chunk, or whose start is in
// another log.
[[gnu::cold, gnu::noinline]] void EndAny(std::uint64_t token, std::size_t slot,
                                         std::uint64_t ticks) noexcept {
  if (token == 0) return;
  ThreadLog* const own = Logs<false>().is_appending ? nullptr : Logs<false>().held[slot];
  if (own != nullptr && own->Issued(token)) {
    Word* const at =
        own->HasRoomForEnd(own->cursor()) ? own->cursor() : own->TryReuseOldest(kMaxEndWords);
    if (at != nullptr) return own->CommitEnd(at, token, ticks);
  }
  const RecorderLock lock(WaitUnlessForking());
  if (lock.is_held()) Recording::InSlot(slot).End(own, token, ticks);
}

// The fast paths, for an event that fits the current chunk and has no details but repeated inputs.
// Only the first slot is inlined into the dispatcher, and the first recording gets that one.
template <TickSource kSource, bool kQuick, bool kShapes>
struct FastPath {
  [[gnu::always_inline]] static bool TryStart(const Event& event, std::uint64_t& token,
                                              std::size_t slot = 0) {
    if (kShapes && event.kind() == Event::Kind::kOperator)
      return token = StartWithInputs(event, slot), true;
    const std::uint64_t ticks = ReadTicks(kSource);
    ThreadLog* const log = Logs<kQuick>().writable[slot];
    Word* at = nullptr;
    Word head = 0;
    if (!IsUsual(event, log, at) || !log->HasShortStart(event, head) ||
        !log->TryPutTime(at, head, ticks))
      return false;
    token = log->CommitEvent(at + 1);
    return true;
  }

  // This is still quick for an operator whose keys differ from the last one's, or that follows a
  // pause.
  [[gnu::noinline]] static std::uint64_t Start(const Event& event, std::size_t slot = 0) {
    ThreadLog* const log = Logs<kQuick>().writable[slot];
    Word* at = nullptr;
    if (!IsUsual(event, log, at) ||
        (event.kind() != Event::Kind::kOperator && event.scope_id() == 0))
      return StartAny(event, slot);
    return log->CommitEvent(log->PutStart(at, event, ReadTicks(kSource)));
  }

  [[gnu::always_inline]] static bool TryEnd(std::uint64_t token, std::size_t slot = 0) {
    const std::uint64_t ticks = ReadTicks(kSource);
    ThreadLog* const log = Logs<kQuick>().writable[slot];
    Word* const at = log->cursor();
    return __builtin_expect(log->HasQuickRoom(at), 1) && log->TryCommitShortEnd(at, token, ticks);
  }

  static void End(std::uint64_t token, std::size_t slot = 0) {
    EndAny(token, slot, ReadTicks(kSource));
  }

  static Callbacks MakeCallbacks(std::size_t slot) {
    Callbacks callbacks;
    callbacks.start = [](const Event& event, void* context) {
      std::uint64_t token = 0;
      return TryStart(event, token, SlotOf(context)) ? token : Start(event, SlotOf(context));
    };
    callbacks.end = [](const Event& /*event*/, void* context, std::uint64_t token) {
      if (!TryEnd(token, SlotOf(context))) End(token, SlotOf(context));
    };
    if (slot == 0) callbacks.inlined = Inlined<FastPath>();
    return callbacks;
  }

 private:
  // Whether the log has room, which is then `at`, and the event needs no detail but its name or its
  // inputs.
  [[gnu::always_inline]] static bool IsUsual(const Event& event, const ThreadLog* log, Word*& at) {
    at = log->cursor();
    if (__builtin_expect(!log->HasQuickRoom(at), 0)) return false;
    return __builtin_expect(event.kind() == Event::Kind::kOperator
                                ? log->IsOnOwnStack(__builtin_dwarf_cfa())
                                : event.scope_arguments().empty(),
                            1);
  }

  // StartAny gets a copy of the event, so that the original need never be in memory.
  [[gnu::always_inline]] static std::uint64_t StartWithInputs(const Event& event,
                                                              std::size_t slot) {
    ThreadLogs& logs = Logs<kQuick>();
    // A Describe must not run on a thread that the recording does not want.
    if (__builtin_expect(logs.writable[slot] == &no_log, 0)) return StartAny(Event(event), slot);
    const std::uint64_t digest = (Describing(logs), DigestOf(event));
    ThreadLog* const log = logs.writable[slot];
    Word* at = nullptr;
    const Word* const earlier =
        digest != 0 && IsUsual(event, log, at) ? log->FindInputs(at, digest) : nullptr;
    if (__builtin_expect(earlier == nullptr, 0)) return StartAny(Event(event), slot, digest);
    Word head = 0;
    at = log->HasShortStart(event, head) ? log->PutTime(at, head, ReadTicks(kSource))
                                         : log->PutStart(at, event, ReadTicks(kSource));
    return log->CommitEvent(PutSameInputs(at, earlier));
  }
};

template <TickSource kSource, bool kQuick>
Callbacks FastCallbacks(std::size_t slot, bool shapes) {
  return shapes ? FastPath<kSource, kQuick, true>::MakeCallbacks(slot)
                : FastPath<kSource, kQuick, false>::MakeCallbacks(slot);
}

void Rerouted(const Event& event, void* context, bool falls_back) noexcept {
  const RerouteRecord record{event.op()->id(), event.backend_name_id(), falls_back};
  ThreadLogs& logs = Logs<false>();
  if (!logs.is_appending) AppendTo(logs, SlotOf(context), Tag::kReroute, BytesOf(record));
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
    Logs<false>().writable[slot] = &no_log;
}

}  // namespace

Callbacks RecorderCallbacks(std::size_t slot, const RecordingOptions& options) {
  const bool shapes = options.log.shapes;
  Callbacks callbacks = FastCallbacks<TickSource::kSystemClock, false>(slot, shapes);
  if (options.log.clock == TickSource::kCycleCounter) {
    callbacks = ThisThreadsLogs::Prepare()
                    ? FastCallbacks<TickSource::kCycleCounter, true>(slot, shapes)
                    : FastCallbacks<TickSource::kCycleCounter, false>(slot, shapes);
  }
  if (options.log.stacks || options.tokens) {
    callbacks.start = [](const Event& event, void* context) {
      return StartAny(event, SlotOf(context));
    };
    callbacks.inlined = nullptr;
  }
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

std::uint64_t LatestToken(std::size_t slot) noexcept {
  // The decoder makes tokens from events' numbers, so this one must have no carry.
  return Logs<false>().writable[slot]->latest_token & ~(std::uint64_t{1} << kNumberBits);
}

}  // namespace keyway::profiler::internal
