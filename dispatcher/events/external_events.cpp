#include "keyway/dispatcher/external_events.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/events/external_operator.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/events/observer.h"
#include "keyway/dispatcher/events/scope_labels.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/types/boxing.h"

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
constexpr Callbacks OverflowCallbacks() {
  Callbacks pair;
  pair.end = [](const Event& event, void* /*context*/, std::uint64_t state) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const std::unique_ptr<Overflow> overflow(reinterpret_cast<Overflow*>(state));
    Observer::End(event, overflow->observation);
  };
  pair.is_immortal = true;
  return pair;
}
const Subscription kOverflowPair(OverflowCallbacks(), 1);

// In the functions below, `subject` is the value for EventToken::subject_.
EventToken TokenWithOverflow(const Event& event, const void* subject,
                             std::unique_ptr<Overflow> overflow) {
  return Observer::TokenOf(
      event, subject, {&kOverflowPair, 1, reinterpret_cast<std::uintptr_t>(overflow.release())});
}

[[gnu::noinline]] EventToken BeginWithMany(const Event& event, const void* subject) {
  Observation observation;
  if (!Observer::Start(event, observation)) return {};
  if (observation.size == 1) {
    return Observer::TokenOf(event, subject,
                             {observation.pairs[0], observation.version, observation.states[0]});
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

template <Channel kChannel>
[[gnu::always_inline]] inline EventToken Begin(const Event& event, const void* subject) {
  StartedPair started{};
  if (!Observer::StartSole<kChannel>(event, started)) return BeginWithMany(event, subject);
  return Observer::TokenOf(event, subject, started);
}

EventToken BeginRange(const ScopeName& name, EventDetails details, ScopeArguments arguments) {
  if (!IsWatched(process_context.scope_gate)) return {};
  if (const ScopeLabel* const label = FindRepeatedLabel(name)) {
    return Begin<kScopes>(Access::Make<Event>(label, details.stack, &arguments), label);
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

[[gnu::always_inline]] inline EventToken BeginExternal(Operator op, EventDetails details,
                                                       std::uint64_t inputs_digest, KeySet keys) {
  if (!op.is_external()) return {};
  const auto& external = *static_cast<const ExternalOperator*>(Access::HeadOf(op));
  const Frame* frame = &external.without_inputs;
  Frame with_inputs;
  if (details.inputs != nullptr) {
    with_inputs.arguments = const_cast<void**>(details.inputs);
    with_inputs.op = &external;
    with_inputs.signature = external.input_types;
    frame = &with_inputs;
  }
  return Begin<kOperators>(Access::Make<Event>(frame, keys, details.stack, inputs_digest),
                           &external.without_inputs);
}

}  // namespace
}  // namespace internal

EventToken BeginOperator(Operator op, EventDetails details, std::uint64_t inputs_digest) {
  return internal::BeginExternal(op, details, inputs_digest, {});
}

EventToken BeginOperatorOn(Key backend, Operator op, EventDetails details) {
  return internal::BeginExternal(op, details, 0, KeySet(backend));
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
