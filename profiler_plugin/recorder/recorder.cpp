#include "keyway/profiler_plugin/recorder/recorder.h"

#include <pthread.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/value.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/stack_trace.h"
#include "keyway/support/static_tls.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kMaxStackFrames = 64;
constexpr std::size_t kUsualInputBytes = 1024;

// A thread's hold on a recording. The log is null if the recording is of another thread alone.
struct Attachment {
  std::shared_ptr<Recording> recording;
  std::shared_ptr<ThreadLog> log;
};

// Plain pointers, so that using them needs no check, and they still work in exit-time destructors.
struct ThreadSlots {
  std::array<ThreadLog*, kSlotCount> logs;
  std::array<Attachment*, kSlotCount> attachments;
  std::array<std::uint64_t, kSlotCount> latest_tokens;
};
using LocalSlots = support::FastThreadLocal<ThreadSlots>;
ThreadSlots& Slots() { return LocalSlots::Get(); }

// Under the lock.
void Detach(std::size_t slot) {
  Slots().logs[slot] = nullptr;
  delete std::exchange(Slots().attachments[slot], nullptr);
}

void OnThreadExit(void* /*value*/) {
  const RecorderLock lock;
  for (std::size_t slot = 0; slot < kSlotCount; ++slot) {
    const Attachment* const held = Slots().attachments[slot];
    if (held != nullptr && held->log != nullptr) held->recording->OnThreadExit(*held->log);
    Detach(slot);
  }
}

void OnForkInChild() {
  for (ThreadLog* log : Slots().logs) {
    if (log != nullptr) log->Identify();
  }
}

// A key's destructor runs after every thread_local's, and again if one of those attaches anew.
void WatchThisThread() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key{};
    pthread_key_create(&key, &OnThreadExit);
    static constexpr support::ForkHandlers kHandlers = {nullptr, nullptr, &OnForkInChild};
    support::SetForkHandlers(support::ForkStage::kThreadLogs, kHandlers);
    return key;
  }();
  pthread_setspecific(kKey, &Slots());
}

// This thread's attachment to the recording that is in `slot` now, if that records this thread.
const Attachment* Attach(std::size_t slot) noexcept {
  if (RecorderBusy::IsSet()) return nullptr;
  Attachment*& held = Slots().attachments[slot];
  if (held == nullptr || held->recording->stopped()) {
    const RecorderBusy busy;
    WatchThisThread();
    const RecorderLock lock;
    Detach(slot);
    const std::shared_ptr<Recording>& recording = Recording::Slots()[slot];
    if (recording == nullptr) return nullptr;
    try {
      const std::thread::id only = recording->options().only_thread;
      const bool wanted = only == std::thread::id() || only == std::this_thread::get_id();
      held = new Attachment{recording, wanted ? recording->AddLogForThisThread() : nullptr};
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    Slots().logs[slot] = held->log.get();
  }
  return held->log != nullptr ? held : nullptr;
}

// Room for a new record, or null if it must be dropped.
Word* Reserve(const Attachment& held, std::size_t words) noexcept {
  if (Word* const at = held.log->cursor(); held.log->HasRoom(at, words)) return at;
  if (held.log->is_full()) return nullptr;
  const RecorderLock lock;
  if (held.recording->stopped()) return nullptr;
  return held.log->Extend(words, false, held.recording->budget());
}

std::size_t SlotOf(void* context) { return reinterpret_cast<std::uintptr_t>(context); }

[[gnu::always_inline]] inline Word HeadOf(const Event& event) {
  if (event.kind() != Event::Kind::kOperator) return Head(Tag::kScope, event.scope_id());
  return Head(Tag::kOperator,
              (event.op()->id() << kKeyBits) | static_cast<Word>(event.key().index()));
}

// The records that follow a start.
class Details {
 public:
  void Add(Tag tag, std::string_view bytes) {
    items_[count_++] = {tag, bytes.data(), bytes.size()};
    words_ += WordsFor(bytes);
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

[[gnu::always_inline]] inline void Encode(const Arguments& arguments, InputEncoder& encoder) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    try {
      arguments[i].Describe(encoder);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the event is kept, with what was written.
    }
    encoder.EndInput();
  }
}

[[gnu::noinline]] std::uint64_t StartAny(const Event& event, void* context) {
  const Attachment* const held = Attach(SlotOf(context));
  std::uint64_t& token = Slots().latest_tokens[SlotOf(context)];
  token = 0;
  if (held == nullptr) return 0;
  const RecorderBusy busy;
  const RecordingOptions& options = held->recording->options();
  ThreadLog& log = *held->log;

  Details details;
  std::array<char, kUsualInputBytes> buffer;
  InputEncoder encoder(buffer.data(), buffer.size());
  std::array<const void*, kMaxStackFrames> frames;
  const std::optional<std::int64_t> graph_id = event.graph_id();
  if (event.kind() != Event::Kind::kOperator) {
    if (event.scope_id() == 0) details.Add(Tag::kName, event.name());
    if (event.scope_id() == 0 && graph_id) details.Add(Tag::kGraphId, BytesOf(*graph_id));
  } else if (options.shapes && !log.is_full()) {
    Encode(event.args(), encoder);
    details.Add(Tag::kInputs, encoder.bytes());
  }
  const StackFrame* const host_stack = event.stack();
  if (options.stacks && host_stack != nullptr) {
    details.Add(Tag::kHostStack, BytesOf(host_stack));
  } else if (options.stacks && !log.is_full()) {
    const auto stack = support::CaptureStack(absl::MakeSpan(frames));
    details.Add(Tag::kStack,
                {reinterpret_cast<const char*>(stack.data()), stack.size() * sizeof(void*)});
  }

  Word* const at = Reserve(*held, kTimedWords + details.words());
  if (at == nullptr) {
    log.CountDropped();
    return 0;
  }
  Word* const end = details.Write(at + kTimedWords);
  token = log.NextToken();
  PutTimed(at, HeadOf(event), ReadTicks(held->recording->tick_source()));
  log.Commit(end);
  return token;
}

// With `kQuick`, the thread's slots are known to be reachable without a call, so that no register
// has to be saved.
template <bool kQuick>
[[gnu::always_inline]] inline ThreadLog* LogOf(void* context) {
  return (kQuick ? LocalSlots::GetQuickly() : Slots()).logs[SlotOf(context)];
}

// The short way, for an operator or a repeated scope that fits the current chunk and needs no
// stack. An operator's shapes, if any, are written straight into the log.
template <TickSource kSource, bool kQuick, bool kShapes>
[[gnu::aligned(64)]] std::uint64_t StartQuickly(const Event& event, void* context) {
  constexpr std::size_t kWords =
      kTimedWords + (kShapes ? 1 + (kUsualInputBytes / sizeof(Word)) : 0);
  ThreadLog* const log = LogOf<kQuick>(context);
  if (__builtin_expect(log == nullptr, 0)) return StartAny(event, context);
  Word* const at = log->cursor();
  const bool is_operator = event.kind() == Event::Kind::kOperator;
  if (__builtin_expect(!log->HasRoom(at, kWords) || (!is_operator && event.scope_id() == 0), 0)) {
    return StartAny(event, context);
  }
  const Word head = HeadOf(event);
  Word* end = at + kTimedWords;
  if (kShapes && is_operator) {
    char* const in_place = reinterpret_cast<char*>(end + 1);
    InputEncoder encoder(in_place, kUsualInputBytes);
    {
      const RecorderBusy busy;
      Encode(event.args(), encoder);
    }
    if (encoder.bytes().data() != in_place) return StartAny(event, context);
    *end = Head(Tag::kInputs, static_cast<Word>(encoder.bytes().size()));
    end += WordsFor(encoder.bytes());
  }
  PutTimed(at, head, ReadTicks(kSource));
  const std::uint64_t token = log->NextToken();
  log->Commit(end);
  return token;
}

[[gnu::cold, gnu::noinline]] void EndSlowly(std::size_t slot, std::uint64_t token,
                                            std::uint64_t ticks) {
  if (token == 0 || RecorderBusy::IsSet()) return;
  const RecorderLock lock;
  const std::shared_ptr<Recording>& recording = Recording::Slots()[slot];
  ThreadLog* const log = recording != nullptr ? recording->FindIssuer(token) : nullptr;
  if (log == nullptr) return;  // It began in a recording that has stopped.
  if (log != Slots().logs[slot]) return log->AddForeignEnd(token, ticks);
  if (Word* const at = log->Extend(kTimedWords, true, recording->budget())) {
    log->Commit(PutTimed(at, Head(Tag::kEnd, token & kDataMask), ticks));
  }
}

template <TickSource kSource, bool kQuick>
[[gnu::aligned(64)]] void End(const Event& /*event*/, void* context, std::uint64_t token) {
  const std::uint64_t ticks = ReadTicks(kSource);
  ThreadLog* const log = LogOf<kQuick>(context);
  if (__builtin_expect(log == nullptr || !log->Issued(token), 0)) {
    return EndSlowly(SlotOf(context), token, ticks);
  }
  Word* const at = log->cursor();
  if (__builtin_expect(!log->HasRoomForEnd(at), 0)) return EndSlowly(SlotOf(context), token, ticks);
  log->Commit(PutTimed(at, Head(Tag::kEnd, token & kDataMask), ticks));
}

template <TickSource kSource, bool kQuick>
Callbacks QuickCallbacks(bool shapes) {
  return {shapes ? &StartQuickly<kSource, kQuick, true> : &StartQuickly<kSource, kQuick, false>,
          &End<kSource, kQuick>};
}

}  // namespace

Callbacks RecorderCallbacks(const Recording& recording) {
  RecorderBusy::Prepare();
  const RecordingOptions& options = recording.options();
  Callbacks callbacks = QuickCallbacks<TickSource::kSystemClock, false>(options.shapes);
  if (recording.tick_source() == TickSource::kCycleCounter) {
    callbacks = LocalSlots::Prepare()
                    ? QuickCallbacks<TickSource::kCycleCounter, true>(options.shapes)
                    : QuickCallbacks<TickSource::kCycleCounter, false>(options.shapes);
  }
  if (options.stacks || options.tokens) callbacks.start = &StartAny;
  callbacks.reads_inputs = options.shapes;
  callbacks.reads_stacks = options.stacks;
  callbacks.context =
      reinterpret_cast<void*>(recording.slot());  // NOLINT(performance-no-int-to-ptr)
  return callbacks;
}

void Append(unsigned slots, Tag tag, std::string_view bytes) noexcept {
  const bool is_event = tag == Tag::kAllocation || tag == Tag::kStep;
  for (; slots != 0; slots &= slots - 1) {
    const Attachment* const held = Attach(__builtin_ctz(slots));
    if (held == nullptr || (tag == Tag::kAllocation && !held->recording->options().memory)) {
      continue;
    }
    Word* const at = Reserve(*held, WordsFor(bytes));
    if (at != nullptr) {
      if (is_event) held->log->NextToken();
      held->log->Commit(PutBytes(at, tag, bytes));
    } else if (is_event) {
      held->log->CountDropped();
    }
  }
}

std::uint64_t LatestToken(std::size_t slot) noexcept { return Slots().latest_tokens[slot]; }

void ReleaseThisThread(std::size_t slot) noexcept {
  const Attachment* const held = Slots().attachments[slot];
  if (held == nullptr || !held->recording->stopped()) return;
  const RecorderLock lock;
  Detach(slot);
}

}  // namespace keyway::profiler::internal
