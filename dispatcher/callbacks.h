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

#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"

namespace keyway {

namespace internal {
class Observer;
}  // namespace internal

// One operator call or one scope. It, and all that it returns but op(), is valid only during the
// callback. A redispatch is not an event.
class Event {
 public:
  enum class Kind : unsigned char { kOperator, kScope, kGraph };

  Kind kind() const { return kind_; }

  // An operator's name without its overload, or a scope's. NUL-terminated.
  std::string_view name() const {
    return kind_ == Kind::kOperator ? op()->name() : std::string_view(name_, name_size_);
  }

  // For operators: which one, the keys that its kernel gets, and the highest of them.
  std::optional<Operator> op() const {
    if (kind_ != Kind::kOperator) return std::nullopt;
    return internal::Access::Make<Operator>(frame_->table);
  }
  KeySet keys() const { return keys_; }
  Key key() const { return keys_.Highest(); }

  // An operator's arguments, to read at the start. Empty at the end, when they may be consumed.
  Arguments args() const {
    if (kind_ != Kind::kOperator || phase_ != Phase::kStart) return {};
    return internal::Access::Make<Arguments>(frame_);
  }

  // For a GraphScope, its id.
  std::optional<std::int64_t> graph_id() const {
    if (kind_ != Kind::kGraph) return std::nullopt;
    return graph_id_;
  }

  // At an operator's end, whether its kernel threw.
  bool failed() const { return phase_ == Phase::kFailed; }

 private:
  friend struct internal::Access;
  friend class internal::Observer;
  enum class Phase : unsigned char { kStart, kDone, kFailed };

  Event(const internal::Frame* frame, KeySet keys)
      : kind_(Kind::kOperator), keys_(keys), frame_(frame) {}
  Event(Kind kind, std::string_view name, std::int64_t graph_id)
      : kind_(kind), name_(name.data()), name_size_(name.size()), graph_id_(graph_id) {}

  Kind kind_;
  Phase phase_ = Phase::kStart;
  KeySet keys_;
  // Only those of its kind are initialised.
  const internal::Frame* frame_;
  const char* name_;
  std::size_t name_size_;
  std::int64_t graph_id_;
};

// A pair of callbacks, and which events they are for.
//
// They run on the event's thread, so on many at once. Starts run in the order of registration, the
// process's before the thread's, and ends in reverse. Whenever `start` has returned, `end` follows:
// also if the kernel throws, or the pair is removed in between. What a callback does itself raises
// no events. What it throws is reported once on stderr, and the call goes on.
struct Callbacks {
  // Either may be null. What `start` returns is the `state` of that event's `end`.
  std::uint64_t (*start)(const Event& event, void* context) = nullptr;
  void (*end)(const Event& event, void* context, std::uint64_t state) = nullptr;

  // Passed to both. Removal does not wait, so it must outlive the events that are under way then.
  void* context = nullptr;

  // The kinds of event to see.
  bool operators = true;
  bool scopes = true;
  bool graphs = true;

  // See one event in this many on average, chosen at random so that no loop can hide an operator.
  std::uint32_t sample_one_in = 1;

  // If given, see events only while this word is not zero. Write it atomically, and keep it alive
  // as long as `context`. While the process's callbacks all share one gate and it is down, calls
  // stay on the fast path.
  const std::uint64_t* gate = nullptr;
};

// Removes its callbacks when it is destroyed, or assigned an empty one. Move-only.
class [[nodiscard]] CallbackRegistration {
 public:
  CallbackRegistration() = default;
  CallbackRegistration(CallbackRegistration&& other) noexcept
      : callbacks_(other.callbacks_), reach_(std::exchange(other.reach_, Reach::kNone)) {}
  CallbackRegistration& operator=(CallbackRegistration other) noexcept {
    std::swap(callbacks_, other.callbacks_);
    std::swap(reach_, other.reach_);
    return *this;
  }
  ~CallbackRegistration();

 private:
  friend CallbackRegistration AddCallbacks(const Callbacks& callbacks);
  friend CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks);
  enum class Reach : unsigned char { kNone, kProcess, kThread };

  CallbackRegistration(const Callbacks& callbacks, Reach reach)
      : callbacks_(callbacks), reach_(reach) {}

  Callbacks callbacks_;
  Reach reach_ = Reach::kNone;
};

// Registers callbacks for every thread, or for this thread alone, which must then remove them too.
// Adding and removing take a lock that calls never do, and are safe at any time, inside a callback
// too. The process and each thread can hold 16 pairs; one more throws. Each distinct set of
// callbacks that has ever been in force keeps about 50 bytes a pair, so reuse contexts.
CallbackRegistration AddCallbacks(const Callbacks& callbacks);
CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks);

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_CALLBACKS_H_
