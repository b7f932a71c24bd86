// The seam for plugins: functions that run at the start and end of operators and scopes.
//
//   keyway::Callbacks timing;
//   timing.start = [](const keyway::Event&, void*) { return Now(); };
//   timing.end = [](const keyway::Event& event, void*, std::uint64_t start) {
//     Record(event.name(), Now() - start);
//   };
//   keyway::CallbackRegistration registration = keyway::AddCallbacks(timing);

#ifndef KEYWAY_DISPATCHER_CALLBACKS_H_
#define KEYWAY_DISPATCHER_CALLBACKS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/version.h"

namespace keyway {

namespace internal {
class Observer;
}  // namespace internal

// One frame of a host's own stack, such as an interpreter's. The host owns it, and once it has been
// given to an event must neither change nor free it, its text or its callers.
struct StackFrame {
  const char* text;          // Such as "model.py(12): forward". A frame with no text is left out.
  const StackFrame* caller;  // Null for the outermost.
};

// One operator call or one scope. It, and all that it returns but op(), is valid only during the
// callback. A redispatch is not an event.
class Event {
 public:
  enum class Kind : unsigned char { kOperator, kScope, kGraph };

  Kind kind() const { return kind_; }

  // An operator's name without its overload, or a scope's. NUL-terminated.
  std::string_view name() const {
    return kind_ == Kind::kOperator ? op()->name() : std::string_view(label_->name, label_->size);
  }

  // For a scope or a graph whose name has been repeated, a number below 2^20 that FindScopeById
  // turns back into the name. Otherwise zero.
  std::uint32_t scope_id() const { return kind_ == Kind::kOperator ? 0 : label_->id; }

  // For operators: which one, the keys that its kernel gets, and the highest of them. An external
  // operator has only the backend that its host gave at its start, if any.
  std::optional<Operator> op() const {
    if (kind_ != Kind::kOperator) return std::nullopt;
    return internal::Access::Make<Operator>(frame_->op);
  }
  KeySet keys() const { return keys_; }
  Key key() const { return keys_.Highest(); }
  // The highest backend among those keys, which is where the call goes below its layers.
  Key backend() const { return (keys_ & KeySet::Backends()).Highest(); }

  // Numbers that FindKeyNameById turns into the names of key() and backend(), even after that key's
  // Library has gone and another key has its place.
  std::uint8_t key_name_id() const { return NameIdOf(key()); }
  std::uint8_t backend_name_id() const { return NameIdOf(backend()); }
  // Events with equal stamps have equal ids, which may therefore be cached.
  std::uint64_t key_stamp() const {
    return keys_.bits() + __atomic_load_n(&internal::key_name_ids.salt, __ATOMIC_RELAXED);
  }

  // An operator's arguments, to read at the start. Empty at the end, when they may be consumed.
  Arguments args() const {
    if (kind_ != Kind::kOperator || phase_ != Phase::kStart) return {};
    return internal::Access::Make<Arguments>(frame_);
  }

  // A scope's or a graph's arguments, likewise.
  ScopeArguments scope_arguments() const {
    const bool has_any =
        kind_ != Kind::kOperator && phase_ == Phase::kStart && scope_arguments_ != nullptr;
    return has_any ? *scope_arguments_ : ScopeArguments();
  }

  // For a GraphScope, its id.
  std::optional<std::int64_t> graph_id() const {
    if (kind_ != Kind::kGraph) return std::nullopt;
    return label_->graph_id;
  }

  // At the start of an external event, the stack that its host gave. Otherwise null.
  const StackFrame* stack() const { return has_stack_ ? stack_ : nullptr; }

  // At the start of an external operator, the digest of its inputs that its host gave. Otherwise
  // zero.
  std::uint64_t inputs_digest() const {
    return has_stack_ && kind_ == Kind::kOperator ? inputs_digest_ : 0;
  }

  // At an operator's end, whether its kernel threw.
  bool failed() const { return phase_ == Phase::kFailed; }

 private:
  friend struct internal::Access;
  friend class internal::Observer;
  enum class Phase : unsigned char { kStart, kDone, kFailed };

  Event(const internal::Frame* frame, KeySet keys)
      : kind_(Kind::kOperator), keys_(keys), frame_(frame) {}
  Event(const internal::Frame* frame, KeySet keys, const StackFrame* stack,
        std::uint64_t inputs_digest)
      : kind_(Kind::kOperator),
        has_stack_(true),
        keys_(keys),
        frame_(frame),
        stack_(stack),
        inputs_digest_(inputs_digest) {}
  Event(const internal::ScopeLabel* label, const StackFrame* stack, const ScopeArguments* arguments)
      : kind_(label->is_graph ? Kind::kGraph : Kind::kScope),
        has_stack_(true),
        label_(label),
        stack_(stack),
        scope_arguments_(arguments) {}

  static std::uint8_t NameIdOf(Key key) {
    return __atomic_load_n(&internal::key_name_ids.by_index[key.index()], __ATOMIC_RELAXED);
  }

  Kind kind_;
  Phase phase_ = Phase::kStart;
  // Whether `stack_` is initialised. The flag is stored along with the two bytes above, which
  // spares an operator call a store of its own for the pointer.
  bool has_stack_ = false;
  KeySet keys_;
  union {
    const internal::Frame* frame_;       // Of an operator.
    const internal::ScopeLabel* label_;  // Of a scope or a graph.
  };
  const StackFrame* stack_;
  union {
    const ScopeArguments* scope_arguments_;  // Of a scope or a graph. May be null.
    std::uint64_t inputs_digest_;            // Of an operator, if `has_stack_`.
  };
};

// What an Event::key_name_id() stands for. It takes no lock, and the name is never freed. Once keys
// have been given 190 different names in place of their first, further ones are "(renamed key)".
const char* FindKeyNameById(std::uint8_t id) noexcept;

// What an Event::scope_id() stands for. The name is never freed, and is NUL-terminated.
struct RepeatedScope {
  std::string_view name;
  std::optional<std::int64_t> graph_id;
};

// It takes no lock, and may be called from a signal handler.
std::optional<RepeatedScope> FindScopeById(std::uint32_t id) noexcept;

inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {

// A pair of callbacks, and which events they are for.
//
// They run on the event's thread, so on many at once. Starts run in the order of registration, the
// process's before the thread's, and ends in reverse. Whenever `start` has returned, `end` follows,
// also if the kernel throws, unless the pair has been removed in between. What a callback does
// itself raises no events. What it throws is reported once on stderr, and the call goes on. It must
// not yield to another fiber.
struct Callbacks {
  // Either may be null. What `start` returns is the `state` of that event's `end`.
  std::uint64_t (*start)(const Event& event, void* context) = nullptr;
  void (*end)(const Event& event, void* context, std::uint64_t state) = nullptr;

  // Passed to every function here. It is never used again once the registration has been destroyed.
  void* context = nullptr;

  // The kinds of event to see.
  bool operators = true;
  bool scopes = true;
  bool graphs = true;

  // See one event in this many on average, chosen at random so that no loop can hide an operator.
  std::uint32_t sample_one_in = 1;

  // If given, see events only while this word is not zero. Write it atomically. While the process's
  // callbacks all share one gate and it is down, calls stay on the fast path. They read the word
  // with no protection, so give it static storage.
  const std::uint64_t* gate = nullptr;

  // Whether they read Event::args() and Event::stack(). A runtime that raises external events
  // gathers these only while some pair does.
  bool reads_inputs = true;
  bool reads_stacks = false;

  // Whether they may reach a cancellation point, such as write(). If so, pthread_cancel is held
  // back around them wherever it could not unwind, as at the end of a Scope. That costs about 10
  // ns.
  bool may_block = true;

  // If given, runs in place of both for an event that a signal handler makes while its thread is in
  // a callback. It must be async-signal-safe.
  void (*missed)(const Event& event, void* context) = nullptr;

  // To follow work to another thread, give both. `hand_over` runs in ThreadState::Capture(). Unless
  // it returns zero, `take_over` gets that state as each ScopedThreadState begins and as it ends,
  // while the pair is registered. They are for AddCallbacks alone.
  std::uint64_t (*hand_over)(void* context) noexcept = nullptr;
  void (*take_over)(void* context, std::uint64_t state, bool begins) noexcept = nullptr;

  // If given, runs when boxed code sends an operator's call on to event.backend(), and with
  // `falls_back` when that backend has only a fallback for it. It is not sampled.
  void (*rerouted)(const Event& event, void* context, bool falls_back) noexcept = nullptr;

  // A promise, for AddCallbacks alone, that these functions and `context` stay valid for ever.
  // Removal then waits for nothing, and the events that are under way still get their ends. Each
  // distinct pair of this kind keeps 150 bytes.
  bool is_immortal = false;

  // For an immortal pair, a quicker form of `start` and `end`. See inlined_callbacks.h.
  internal::CallRunner inlined = nullptr;
};

}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

// Whether this code is in a signal handler that has interrupted a callback. Outside any callback it
// costs a load, and inside one it unwinds the stack as far as that callback. Async-signal-safe.
bool HasInterruptedACallback() noexcept;

class CallbackRegistration;

// Registers callbacks for every thread, or for this thread alone, which must then remove them too.
// Adding and removing take a lock that calls never do, and are safe at any time, inside a callback
// too. The process and each thread can hold 16 pairs; one more throws.
CallbackRegistration AddCallbacks(const Callbacks& callbacks);
CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks);

// Removes its callbacks when it is destroyed, or assigned an empty one. None of them runs after
// that, and their memory serves the next pair. Move-only.
//
// Removal waits for those of them that are running on other threads, so two callbacks must not
// remove each other, and the remover must not hold a lock that they take. It never waits for a
// kernel or a scope. It costs a system call if other threads have run callbacks.
class [[nodiscard]] CallbackRegistration {
 public:
  CallbackRegistration() = default;
  CallbackRegistration(CallbackRegistration&& other) noexcept
      : pair_(std::exchange(other.pair_, nullptr)), is_for_thread_(other.is_for_thread_) {}
  CallbackRegistration& operator=(CallbackRegistration other) noexcept {
    std::swap(pair_, other.pair_);
    std::swap(is_for_thread_, other.is_for_thread_);
    return *this;
  }
  ~CallbackRegistration();

 private:
  friend CallbackRegistration AddCallbacks(const Callbacks& callbacks);
  friend CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks);

  internal::Subscription* pair_ = nullptr;
  bool is_for_thread_ = false;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_CALLBACKS_H_
