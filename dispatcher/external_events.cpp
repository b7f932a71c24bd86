#include "keyway/dispatcher/external_events.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/external_signature.h"
#include "keyway/dispatcher/runtime/observer.h"
#include "keyway/dispatcher/runtime/registry.h"
#include "keyway/dispatcher/runtime/scope_labels.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

// Heap storage for an event that does not fit in an EventToken, because several pairs of callbacks
// saw it or because its name is not interned.
struct Overflow {
  Observation observation;
  ScopeLabel label;
  std::unique_ptr<char[]> name;
};

// A token that needs an Overflow holds this stand-in pair, with the Overflow's address as its
// state. The stand-in runs the real ends and frees the Overflow, so EndEvent needs no special case.
constexpr Callbacks kOverflowCallbacks = {
    nullptr, [](const Event& event, void* /*context*/, std::uint64_t state) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const std::unique_ptr<Overflow> overflow(reinterpret_cast<Overflow*>(state));
      Observer::End(event, overflow->observation);
    }};

// In the functions below, `subject` is the value for EventToken::subject_.
EventToken TokenWithOverflow(const Event& event, const void* subject,
                             std::unique_ptr<Overflow> overflow) {
  return Observer::TokenOf(event, subject, kOverflowCallbacks,
                           reinterpret_cast<std::uintptr_t>(overflow.release()));
}

[[gnu::noinline]] EventToken BeginWithMany(const Event& event, const void* subject) {
  Observation observation;
  if (!Observer::Start(event, observation)) return {};
  if ((observation.started & (observation.started - 1)) == 0) {
    const int position = __builtin_ctz(observation.started);
    return Observer::TokenOf(event, subject, PairAt(observation, position),
                             observation.states[position]);
  }
  std::unique_ptr<Overflow> overflow(new (std::nothrow) Overflow);
  if (overflow == nullptr) {
    // Out of memory. Every start must be followed by its end, so end the event now.
    Observer::End(Observer::AtEnd(event, false), observation);
    return {};
  }
  overflow->observation = observation;
  return TokenWithOverflow(event, subject, std::move(overflow));
}

[[gnu::always_inline]] inline EventToken Begin(const Event& event, const void* subject,
                                               SoleCallbacks CallbackList::* kind) {
  ThreadContext& thread = ThisThread();
  const Callbacks* const sole = SolePair(kind, thread);
  if (sole == nullptr) return BeginWithMany(event, subject);
  std::uint64_t state = 0;
  if (!Observer::StartOne(event, *sole, thread, state)) return {};
  return Observer::TokenOf(event, subject, *sole, state);
}

EventToken BeginRange(const ScopeName& name, EventDetails details, ScopeArguments arguments) {
  if (!IsWatched(process_context.scope_gate)) return {};
  if (const ScopeLabel* const label = FindRepeatedLabel(name)) {
    return Begin(Access::Make<Event>(label, details.stack, &arguments), label,
                 &CallbackList::for_scopes);
  }
  std::unique_ptr<Overflow> overflow(new (std::nothrow) Overflow);
  if (overflow != nullptr) overflow->name.reset(new (std::nothrow) char[LabelBytes(name)]);
  if (overflow == nullptr || overflow->name == nullptr) return {};
  overflow->label = WriteLabel(name, overflow->name.get());
  const auto event = Access::Make<Event>(&overflow->label, details.stack, &arguments);
  if (!Observer::Start(event, overflow->observation)) return {};
  const ScopeLabel* const label = &overflow->label;
  return TokenWithOverflow(event, label, std::move(overflow));
}

}  // namespace
}  // namespace internal

Operator DeclareOperator(std::string_view name, std::string_view overload,
                         const std::vector<ExternalParameter>& parameters) {
  if (parameters.size() > internal::kMaxExternalParameters) {
    throw Error(absl::StrCat("keyway: ", support::Printable(name), " has ", parameters.size(),
                             " parameters, and the limit is ", internal::kMaxExternalParameters,
                             ". Pass some of them as one list."));
  }
  return internal::Access::Make<Operator>(
      &internal::Registry::Locked()->DeclareExternal(name, overload, parameters));
}

EventToken BeginOperator(Operator op, EventDetails details) {
  const internal::ExternalFrames* const frames =
      internal::Entry::Of(internal::Access::TableOf(op)).external;
  if (frames == nullptr) return {};
  const internal::Frame* frame = &frames->without_inputs;
  internal::Frame with_inputs;
  if (details.inputs != nullptr) {
    with_inputs.arguments = const_cast<void**>(details.inputs);
    with_inputs.table = frame->table;
    with_inputs.signature = frames->input_types;
    frame = &with_inputs;
  }
  return internal::Begin(internal::Access::Make<Event>(frame, details.stack),
                         &frames->without_inputs, &internal::CallbackList::for_operators);
}

EventToken BeginScope(std::string_view name, EventDetails details, ScopeArguments arguments) {
  return internal::BeginRange({name, 0, false}, details, arguments);
}

EventToken BeginGraph(std::int64_t graph_id, std::string_view name, EventDetails details,
                      ScopeArguments arguments) {
  return internal::BeginRange({name, graph_id, true}, details, arguments);
}

void EndEvent(const EventToken& token, bool failed) { internal::Observer::End(token, failed); }

}  // namespace keyway
