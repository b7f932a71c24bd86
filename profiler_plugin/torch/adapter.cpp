#include "keyway/profiler_plugin/torch/adapter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/torch/event_names.h"
#include "keyway/profiler_plugin/torch/inputs.h"
#include "keyway/profiler_plugin/torch/layout.h"
#include "keyway/support/static_tls.h"

namespace keyway::pytorch {
namespace {

using Hook = std::uint64_t;
constexpr Hook kNoHook = 0;

StackSource stack_source{};  // Set before the first hook.

// Relaxed ordering is enough: an event that races with a change may use either value.
std::atomic<bool> wants_inputs{false};
std::atomic<bool> wants_stacks{false};
std::atomic<bool> wants_details{false};  // Either of those.

// What is kept between an event's start and its end.
struct OpenEvent {
  EventToken token;
  // Whether this event set PerThread::enclosing, and so must clear it when it ends.
  bool lends_its_stack;
  const RecordFunction* function;  // Set only in PerThread's array.
};

// PyTorch holds this for an event that is not in that array, and then deletes it.
struct HeldEvent final : ObserverContext {
  OpenEvent open;

  // The range around a dispatch mode's handler is special: see EndModeRanges.
  enum class Role : unsigned char { kPlain, kModeRange, kEndedModeRange };
  Role role = Role::kPlain;
  // These two are set only for such a range.
  int depth = 0;  // PerThread::depth at its start.
  HeldEvent* outer_mode_range = nullptr;
};

struct PerThread {
  // The dispatcher's operators end on their own thread and in order, so they are kept in an array,
  // from `first` to `next`. Allocating each would cost as much as all the rest of recording. It has
  // no room before its first use, or after the thread has freed it.
  OpenEvent* first;
  OpenEvent* next;
  OpenEvent* limit;
  // The stack of an operator that is running on this thread, for the operators inside it to reuse.
  HostStack enclosing;
  // The innermost open range around a dispatch mode's handler, or null. While there is one, `depth`
  // counts the events that are open.
  HeldEvent* mode_range;
  int depth;
};
[[gnu::always_inline]] inline PerThread& ThisThread() {
  return support::FastThreadLocal<PerThread>::Get();
}

void MakeArrayOnce() {
  struct Array {
    Array() {
      stack_source.note_thread();
      ThisThread().first = ThisThread().next = events->data();
      ThisThread().limit = events->data() + events->size();
    }
    ~Array() { ThisThread().first = ThisThread().next = ThisThread().limit = nullptr; }
    std::unique_ptr<std::array<OpenEvent, 32>> events =
        std::make_unique<std::array<OpenEvent, 32>>();
  };
  thread_local const Array kArray;
}

// Makes a sequence number that is unique across threads. PyTorch counts each thread's sequence
// numbers from zero and its thread ids from one. The thread goes in the high bits, so the first
// thread's numbers are the same as PyTorch's.
std::int64_t SequenceNumber(std::int64_t number, std::uint64_t thread) {
  return number + static_cast<std::int64_t>((thread - 1) << 32);
}

[[gnu::noinline]] void MarkSequence(const RecordFunction& function, std::int64_t number) {
  if (const auto forward_thread = Read<std::uint64_t>(&function, layout.forward_thread)) {
    profiler::MarkBackward(SequenceNumber(number, forward_thread));
  } else {
    profiler::MarkForwardAs(SequenceNumber(number, Read<std::uint64_t>(&function, layout.thread)));
  }
}

[[gnu::always_inline]] inline void MarkAnySequence(const RecordFunction& function) {
  if (const auto number = Read<std::int64_t>(&function, layout.sequence); number >= 0)
    MarkSequence(function, number);
}

[[gnu::noinline]] const StackFrame* TakeStack(const EventName& name, OpenEvent& open) {
  open.token = {};  // For the end to find, if the stack cannot be had for lack of memory.
  HostStack& enclosing = ThisThread().enclosing;
  const HostStack stack = stack_source.current(enclosing);
  // Only an operator that came through PyTorch's dispatcher may share its stack. Other events can
  // end on another thread, or stay open while the Python frame that began them moves on.
  open.lends_its_stack = name.schema != nullptr && stack.frames != enclosing.frames;
  if (open.lends_its_stack) enclosing = stack;
  return stack.frames;
}

// Begins any event, with whatever is wanted of it.
[[gnu::noinline, gnu::flatten]] void Begin(const RecordFunction& function, const EventName& name,
                                           OpenEvent& open) {
  EventDetails details;
  open.lends_its_stack = false;
  if (wants_stacks.load(std::memory_order_relaxed)) details.stack = TakeStack(name, open);
  if (name.op) {
    std::array<const void*, kMaxInputs> addresses;
    std::uint64_t digest = 0;
    if (wants_inputs.load(std::memory_order_relaxed) &&
        InputCountOf(function) == name.input_count) {
      digest = GatherInputs(Read<const char*>(&function, layout.inputs), name.input_count,
                            addresses.data());
      details.inputs = addresses.data();
    }
    // Placement lets the token be made where it stays.
    new (&open.token) EventToken(BeginOperator(*name.op, details, digest));
  } else {
    open.token = name.graph_id ? BeginGraph(*name.graph_id, kInductorGraphName, details)
                               : BeginScope(TextOf(function), details);
  }
}

[[gnu::always_inline]] inline void End(const OpenEvent& open) {
  if (open.lends_its_stack) ThisThread().enclosing = {};
  EndEvent(open.token);
}

// record_function begins and ends its scope by calling operators, which a TorchDispatchMode sees
// like any others. PyTorch opens a range around each call of the mode, so the scope would begin
// inside one such range and end inside another, and could not nest. This ends those ranges early
// instead.
void EndModeRanges(PerThread& thread) {
  while (thread.mode_range != nullptr && thread.mode_range->depth == thread.depth) {
    HeldEvent& range = *std::exchange(thread.mode_range, thread.mode_range->outer_mode_range);
    EndEvent(std::exchange(range.open.token, {}));
    range.role = HeldEvent::Role::kEndedModeRange;
    --thread.depth;
  }
}

[[gnu::noinline]] std::unique_ptr<ObserverContext> StartHeld(const RecordFunction& function,
                                                             const EventName& name) {
  MakeArrayOnce();
  // This comes first, so that running out of memory cannot leave an event that will never end.
  auto held = std::make_unique<HeldEvent>();
  PerThread& thread = ThisThread();
  const bool is_under_a_mode = name.is_mode_range || thread.mode_range != nullptr;
  if (IsUserScope(function)) EndModeRanges(thread);
  Begin(function, name, held->open);
  MarkAnySequence(function);
  // A user's scope is not counted, since it may end anywhere.
  if (is_under_a_mode && !IsUserScope(function)) ++thread.depth;
  if (name.is_mode_range) {
    held->role = HeldEvent::Role::kModeRange;
    held->depth = thread.depth;
    held->outer_mode_range = std::exchange(thread.mode_range, held.get());
  }
  return held;
}

[[gnu::noinline]] void EndHeld(const RecordFunction& function, const HeldEvent& held) {
  PerThread& thread = ThisThread();
  if (IsUserScope(function)) {
    EndModeRanges(thread);
  } else if (thread.mode_range != nullptr && held.role == HeldEvent::Role::kModeRange) {
    thread.mode_range = held.outer_mode_range;
    thread.depth = held.depth - 1;
  } else if (thread.mode_range != nullptr && held.role == HeldEvent::Role::kPlain) {
    --thread.depth;
  }
  End(held.open);
}

// A coroutine library such as greenlet can switch stacks inside an operator, and so end one out of
// order. An event is missing from the array if its start ran out of memory.
[[gnu::noinline]] void EndOutOfOrder(const RecordFunction& function) {
  PerThread& thread = ThisThread();
  OpenEvent* const found = std::find_if(
      thread.first, thread.next, [&](const OpenEvent& each) { return each.function == &function; });
  if (found == thread.next) return;
  std::rotate(found, found + 1, thread.next);
  End(*--thread.next);
}

[[gnu::flatten]] std::unique_ptr<ObserverContext> OnStart(const RecordFunction& function) {
  const EventName& name = NameOf(function);
  PerThread& thread = ThisThread();
  if (__builtin_expect(
          name.schema == nullptr || thread.next == thread.limit || thread.mode_range != nullptr, 0))
    return StartHeld(function, name);
  // The place is taken first, since a callback may run an operator.
  OpenEvent& open = *thread.next++;
  open.function = &function;
  if (wants_details.load(std::memory_order_relaxed)) {
    Begin(function, name, open);
  } else {
    open.lends_its_stack = false;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): what has a schema is an operator.
    new (&open.token) EventToken(BeginOperator(*name.op));
  }
  MarkAnySequence(function);
  return nullptr;
}

void OnEnd(const RecordFunction& function, ObserverContext* context) {
  if (context != nullptr) return EndHeld(function, *static_cast<const HeldEvent*>(context));
  PerThread& thread = ThisThread();
  if (__builtin_expect(thread.next == thread.first || thread.next[-1].function != &function, 0))
    return EndOutOfOrder(function);
  End(*--thread.next);
}

Hook AddHook(decltype(Callback::start) start, decltype(Callback::end) end, bool needs_inputs) {
  return CallAt<Hook(Callback)>(layout.add_callback,
                                Layout::MakeCallback(layout.scope_count, start, end, needs_inputs));
}

void Unhook(Hook& hook) {
  if (hook != kNoHook) CallAt<void(Hook)>(layout.remove_callback, std::exchange(hook, kNoHook));
}

// Installs or removes the hooks in PyTorch whenever what keyway's callbacks want changes.
void OnInterest(Interest interest) {
  static Hook events_hook = kNoHook;
  static Hook inputs_hook = kNoHook;
  static bool events_hook_has_inputs = false;
  interest.inputs &= layout.has_inputs;
  wants_inputs.store(interest.inputs, std::memory_order_relaxed);
  if (interest.stacks && !wants_stacks) stack_source.restart();
  wants_stacks.store(interest.stacks, std::memory_order_relaxed);
  wants_details.store(interest.inputs || interest.stacks, std::memory_order_relaxed);
  if (!interest.events) Unhook(events_hook);
  if (!interest.inputs) Unhook(inputs_hook);
  if (interest.events && events_hook == kNoHook) {
    events_hook_has_inputs = interest.inputs;
    events_hook = AddHook(&OnStart, &OnEnd, interest.inputs);
  }
  // Inputs are now wanted, but the hook was installed without them. Replacing the hook would lose
  // or repeat events during the swap. PyTorch gathers inputs if any callback asks for them, so add
  // an empty callback that asks.
  if (interest.inputs && !events_hook_has_inputs && inputs_hook == kNoHook) {
    inputs_hook = AddHook(nullptr, nullptr, true);
  }
}

}  // namespace

void Attach(const Layout& proved, StackSource source) {
  layout = proved;
  WatchForUnloadedOperators();
  support::FastThreadLocal<PerThread>::Prepare();
  stack_source = source;
  // Never destroyed, since operators may run until the process is gone.
  // exit() destroys this before PyTorch's list of hooks, which is older. A thread of keyway's that
  // starts or stops recording after that must not touch the list.
  static const InterestWatch kWatch(&OnInterest);
}

}  // namespace keyway::pytorch
