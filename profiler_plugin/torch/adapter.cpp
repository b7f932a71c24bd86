#include "keyway/profiler_plugin/torch/adapter.h"

#include <ATen/record_function.h>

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
#include "keyway/profiler_plugin/torch/self_test.h"
#include "keyway/support/static_tls.h"

namespace keyway::pytorch {
namespace {

constexpr at::CallbackHandle kNoHook = at::INVALID_CALLBACK_HANDLE;

StackSource stack_source{};  // Set before the first hook.

// Relaxed ordering is enough: an event that races with a change may use either value.
std::atomic<bool> wants_inputs{false};
std::atomic<bool> wants_stacks{false};

[[gnu::always_inline]] inline EventToken Begin(const at::RecordFunction& function,
                                               const EventName& name, EventDetails details) {
  if (name.op) return BeginOperator(*name.op, details);
  if (name.graph_id) return BeginGraph(*name.graph_id, kInductorGraphName, details);
  return BeginScope(function.name(), details);
}

// The state that PyTorch holds between an event's start and its end, and then deletes. malloc would
// cost as much as all the rest of recording, so each thread keeps a free list of these objects.
struct OpenEvent final : at::ObserverContext {
  static void* operator new(std::size_t size);
  static void operator delete(void* memory);

  // The event begins in the constructor. `new` allocates first, so running out of memory cannot
  // leave an event that has begun and will never end.
  OpenEvent(const at::RecordFunction& function, const EventName& name, EventDetails details)
      : token(Begin(function, name, details)) {}

  EventToken token;
  // Whether this event set PerThread::enclosing, and so must clear it when it ends.
  bool lends_its_stack = false;

  // The range around a dispatch mode's handler is special: see EndModeRanges.
  enum class Role : unsigned char { kPlain, kModeRange, kEndedModeRange };
  Role role = Role::kPlain;
  // These two are set only for such a range.
  int depth;  // PerThread::depth at its start.
  OpenEvent* outer_mode_range;
};

// The memory of a deleted OpenEvent, on a thread's free list.
struct Spare {
  Spare* next;
};

struct PerThread {
  Spare* spares;
  // How many more blocks the free list may take. It is zero until the thread has arranged to free
  // the list at exit, and again after it has done so.
  int room_for_spares;
  // The stack of an operator that is running on this thread, for the operators inside it to reuse.
  HostStack enclosing;
  // The innermost open range around a dispatch mode's handler, or null. While there is one, `depth`
  // counts the events that are open.
  OpenEvent* mode_range;
  int depth;
};
[[gnu::always_inline]] inline PerThread& ThisThread() {
  return support::FastThreadLocal<PerThread>::Get();
}

// The slow path, for when the free list is empty. A thread's first call also enables the list.
[[gnu::noinline]] void* AllocateOpenEvent(std::size_t size) {
  struct FreeSparesAtExit {
    FreeSparesAtExit() { ThisThread().room_for_spares = 64; }
    ~FreeSparesAtExit() {
      ThisThread().room_for_spares = 0;
      while (Spare* const spare = ThisThread().spares) {
        ThisThread().spares = spare->next;
        ::operator delete(spare);
      }
    }
  };
  thread_local const FreeSparesAtExit kOwner;
  return ::operator new(size);
}

inline void* OpenEvent::operator new(std::size_t size) {
  PerThread& thread = ThisThread();
  if (thread.spares == nullptr) return AllocateOpenEvent(size);
  ++thread.room_for_spares;
  return std::exchange(thread.spares, thread.spares->next);
}

inline void OpenEvent::operator delete(void* memory) {
  PerThread& thread = ThisThread();
  if (thread.room_for_spares == 0) return ::operator delete(memory);
  --thread.room_for_spares;
  thread.spares = ::new (memory) Spare{thread.spares};
}

// Makes a sequence number that is unique across threads. PyTorch counts each thread's sequence
// numbers from zero and its thread ids from one. The thread goes in the high bits, so the first
// thread's numbers are the same as PyTorch's.
std::int64_t SequenceNumber(const at::RecordFunction& function, std::uint64_t thread) {
  return function.seqNr() + static_cast<std::int64_t>((thread - 1) << 32);
}

[[gnu::noinline]] void MarkSequence(const at::RecordFunction& function) {
  if (function.forwardThreadId() != 0) {
    profiler::MarkBackward(SequenceNumber(function, function.forwardThreadId()));
  } else {
    profiler::MarkForwardAs(SequenceNumber(function, function.threadId()));
  }
}

[[gnu::noinline]] OpenEvent* BeginWithStack(const at::RecordFunction& function,
                                            const EventName& name, EventDetails details) {
  HostStack& enclosing = ThisThread().enclosing;
  const HostStack stack = stack_source.current(enclosing);
  details.stack = stack.frames;
  auto* const open = new OpenEvent(function, name, details);
  // Only an operator that came through PyTorch's dispatcher may share its stack. Other events can
  // end on another thread, or stay open while the Python frame that began them moves on.
  open->lends_its_stack = name.schema != nullptr && stack.frames != enclosing.frames;
  if (open->lends_its_stack) enclosing = stack;
  return open;
}

[[gnu::noinline, gnu::flatten]] OpenEvent* BeginWithDetails(const at::RecordFunction& function,
                                                            const EventName& name) {
  EventDetails details;
  std::array<const void*, kMaxInputs> addresses;
  if (wants_inputs.load(std::memory_order_relaxed) && name.op &&
      function.inputs().size() == name.op->arg_count()) {
    const void** address = addresses.data();
    for (const c10::IValue& input : function.inputs()) *address++ = &input;
    details.inputs = addresses.data();
  }
  if (wants_stacks.load(std::memory_order_relaxed)) return BeginWithStack(function, name, details);
  return new OpenEvent(function, name, details);
}

// record_function begins and ends its scope by calling operators, which a TorchDispatchMode sees
// like any others. PyTorch opens a range around each call of the mode, so the scope would begin
// inside one such range and end inside another, and could not nest. This ends those ranges early
// instead.
void EndModeRanges(PerThread& thread) {
  while (thread.mode_range != nullptr && thread.mode_range->depth == thread.depth) {
    OpenEvent& range = *std::exchange(thread.mode_range, thread.mode_range->outer_mode_range);
    EndEvent(std::exchange(range.token, {}));
    range.role = OpenEvent::Role::kEndedModeRange;
    --thread.depth;
  }
}

[[gnu::always_inline]] inline OpenEvent* Start(const at::RecordFunction& function,
                                               const EventName& name) {
  const bool has_details = function.needsInputs() || wants_stacks.load(std::memory_order_relaxed);
  OpenEvent* const open =
      has_details ? BeginWithDetails(function, name) : new OpenEvent(function, name, {});
  if (function.seqNr() >= 0) MarkSequence(function);
  return open;
}

bool IsUserScope(const at::RecordFunction& function) {
  return function.scope() == at::RecordScope::USER_SCOPE;
}

[[gnu::noinline]] OpenEvent* StartUnderAMode(const at::RecordFunction& function,
                                             const EventName& name) {
  PerThread& thread = ThisThread();
  if (IsUserScope(function)) EndModeRanges(thread);
  OpenEvent* const open = Start(function, name);
  // A user's scope is not counted, since it may end anywhere.
  if (!IsUserScope(function)) ++thread.depth;
  if (name.is_mode_range) {
    open->role = OpenEvent::Role::kModeRange;
    open->depth = thread.depth;
    open->outer_mode_range = std::exchange(thread.mode_range, open);
  }
  return open;
}

[[gnu::noinline]] void BeforeEndUnderAMode(const at::RecordFunction& function,
                                           const OpenEvent& open) {
  PerThread& thread = ThisThread();
  if (IsUserScope(function)) return EndModeRanges(thread);
  if (open.role == OpenEvent::Role::kModeRange) {
    thread.mode_range = open.outer_mode_range;
    thread.depth = open.depth - 1;
  } else if (open.role == OpenEvent::Role::kPlain) {
    --thread.depth;
  }
}

[[gnu::flatten]] std::unique_ptr<at::ObserverContext> OnStart(const at::RecordFunction& function) {
  const EventName& name = NameOf(function);
  const bool is_under_a_mode = name.is_mode_range || ThisThread().mode_range != nullptr;
  return std::unique_ptr<at::ObserverContext>(is_under_a_mode ? StartUnderAMode(function, name)
                                                              : Start(function, name));
}

void OnEnd(const at::RecordFunction& function, at::ObserverContext* context) {
  const auto* const open = static_cast<const OpenEvent*>(context);
  if (open == nullptr) return;  // The start ran out of memory.
  if (open->lends_its_stack) ThisThread().enclosing = {};
  if (ThisThread().mode_range != nullptr) BeforeEndUnderAMode(function, *open);
  EndEvent(open->token);
}

void Unhook(at::CallbackHandle& handle) {
  if (handle != kNoHook) at::removeCallback(std::exchange(handle, kNoHook));
}

// Installs or removes the hooks in PyTorch whenever what keyway's callbacks want changes.
void OnInterest(Interest interest) {
  static at::CallbackHandle events_hook = kNoHook;
  static at::CallbackHandle inputs_hook = kNoHook;
  static bool events_hook_has_inputs = false;
  wants_inputs.store(interest.inputs, std::memory_order_relaxed);
  if (interest.stacks && !wants_stacks) stack_source.restart();
  wants_stacks.store(interest.stacks, std::memory_order_relaxed);
  if (!interest.events) Unhook(events_hook);
  if (!interest.inputs) Unhook(inputs_hook);
  if (interest.events && events_hook == kNoHook) {
    events_hook_has_inputs = interest.inputs;
    events_hook = at::addGlobalCallback(
        at::RecordFunctionCallback(&OnStart, &OnEnd).needsInputs(interest.inputs));
  }
  // Inputs are now wanted, but the hook was installed without them. Replacing the hook would lose
  // or repeat events during the swap. PyTorch gathers inputs if any callback asks for them, so add
  // an empty callback that asks.
  if (interest.inputs && !events_hook_has_inputs && inputs_hook == kNoHook) {
    inputs_hook = at::addGlobalCallback(at::RecordFunctionCallback(nullptr).needsInputs(true));
  }
}

}  // namespace

void Attach(StackSource source) {
  RunSelfTest();
  WatchForUnloadedOperators();
  support::FastThreadLocal<PerThread>::Prepare();
  stack_source = source;
  // Never destroyed, since operators may run until the process is gone.
  [[maybe_unused]] static const InterestWatch* const kWatch = new InterestWatch(&OnInterest);
}

bool IsHooked() { return at::hasCallbacks(); }

}  // namespace keyway::pytorch
