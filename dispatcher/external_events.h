// For a runtime that does not use keyway's dispatcher. It raises the same events as one that does,
// so sessions, the flight recorder, USDT probes and CUPTI all work on it.
//
//   static const keyway::Operator kRelu = keyway::DeclareOperator("rt::relu");
//   const keyway::EventGuard event(keyway::BeginOperator(kRelu));
//   Relu(x);
//
// Everything here is safe on any thread. interest.h tells a host when nobody is watching.

#ifndef KEYWAY_DISPATCHER_EXTERNAL_EVENTS_H_
#define KEYWAY_DISPATCHER_EXTERNAL_EVENTS_H_

#include <cstdint>
#include <exception>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"

namespace keyway {

// One input of an external operator.
struct ExternalParameter {
  std::string_view name;  // May be empty.
  std::string_view type_name;
  // Writes one value to `out`, as ArgTraits::Describe does. It runs only when a callback asks. If
  // it is null, nothing is known of the input but its type.
  void (*describe)(const void* address, ArgWriter& out) = nullptr;
};

// Interns the name of an operator that another runtime runs. Equal declarations give one Operator,
// whose id, names and argument types work as usual. It cannot be called, and ListOperators and
// FindOperator leave it out.
//
// `nests` promises that each of its events ends on its own thread, after any other such event that
// began inside it. Tools such as Nsight can then take it as a push and a pop.
//
// This takes a lock and keeps about half a kilobyte for ever, so call it once for each operator and
// keep the result. Throws Error for over 255 parameters, or past Operator::kMaxCount.
Operator DeclareOperator(std::string_view name, std::string_view overload = {},
                         const std::vector<ExternalParameter>& parameters = {}, bool nests = false);

// Whether the operator was declared with `nests`, or is one of the dispatcher's own.
bool AlwaysNests(Operator op);

// What a host may add to an event. It need give only what CurrentInterest() asks for.
struct EventDetails {
  // The address of each of an operator's inputs, borrowed until the event has begun. A scope has
  // none. If this is null, callbacks see every input as None.
  const void* const* inputs = nullptr;
  // The innermost frame of the host's own stack, which profiles then show in place of the C++ one.
  const StackFrame* stack = nullptr;
};

// An event that has begun. A plain value of five words; a default one ends nothing.
class EventToken {
 private:
  friend class EventGuard;
  friend class internal::Observer;

  internal::StartedPair started_{};  // Its `pair` is null if nobody saw the start.
  const void* subject_ = nullptr;    // An operator's Frame without inputs, or else a ScopeLabel.
  bool is_operator_ = false;
};

// Each begins an event, which must be given to an EventGuard or to EndEvent exactly once. `op` must
// come from DeclareOperator; any other raises no event. A scope's or a graph's name is treated as
// by Scope and GraphScope.
//
// `inputs_digest`, unless it is zero, is a good 64-bit hash of all that the inputs' `describe`
// functions would write. A recording then calls those only for inputs that it has not lately seen.
//
// They take no lock, and cost about what an observed operator call does. They allocate only if
// several pairs of callbacks see the event, or for a scope whose name is not a repeated one.
[[nodiscard]] EventToken BeginOperator(Operator op, EventDetails details = {},
                                       std::uint64_t inputs_digest = 0);
// BeginOperatorOn also names the backend that runs the operator. A Library must know that key.
[[nodiscard]] EventToken BeginOperatorOn(Key backend, Operator op, EventDetails details = {});
[[nodiscard]] EventToken BeginScope(std::string_view name, EventDetails details = {},
                                    ScopeArguments arguments = {});
[[nodiscard]] EventToken BeginGraph(std::int64_t graph_id, std::string_view name,
                                    EventDetails details = {}, ScopeArguments arguments = {});

// Events may end in any order, and on any thread. `failed` is what Event::failed() then says.
void EndEvent(const EventToken& token, bool failed = false);

// Ends an event when its C++ scope is left, and as failed if that is by an exception. While nobody
// watches, it costs a test.
class [[nodiscard]] EventGuard {
 public:
  explicit EventGuard(const EventToken& token)
      : token_(token), exceptions_(is_watched() ? std::uncaught_exceptions() : 0) {}
  EventGuard(const EventGuard&) = delete;
  EventGuard& operator=(const EventGuard&) = delete;
  ~EventGuard() {
    if (is_watched()) EndEvent(token_, std::uncaught_exceptions() > exceptions_);
  }

 private:
  bool is_watched() const { return token_.started_.pair != nullptr; }

  EventToken token_;
  int exceptions_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_EXTERNAL_EVENTS_H_
