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

// What does not fit in a token: the states of several pairs of callbacks, or a name of its own.
struct Overflow {
  Observation observation;
  ScopeLabel label;
  std::unique_ptr<char[]> name;
};

// A token with an Overflow holds this pair, and the Overflow's address as its state. So EndEvent
// has only one case.
constexpr Callbacks kOverflowCallbacks = {
    nullptr, [](const Event& event, void* /*context*/, std::uint64_t state) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const std::unique_ptr<Overflow> overflow(reinterpret_cast<Overflow*>(state));
      Observer::End(event, overflow->observation);
    }};

EventToken BeginWithOverflow(const Event& event, std::unique_ptr<Overflow> overflow) {
  if (!Observer::Start(event, overflow->observation)) return {};
  return Observer::TokenOf(event, kOverflowCallbacks,
                           reinterpret_cast<std::uintptr_t>(overflow.release()));
}

[[gnu::noinline]] EventToken BeginWithMany(const Event& event) {
  Observation observation;
  if (!Observer::Start(event, observation)) return {};
  if ((observation.started & (observation.started - 1)) == 0) {
    const int position = __builtin_ctz(observation.started);
    return Observer::TokenOf(event, PairAt(observation, position), observation.states[position]);
  }
  auto* const overflow = new (std::nothrow) Overflow;
  if (overflow == nullptr) {
    // Every start must have its end, even if that has to be at once.
    Observer::End(Observer::AtEnd(event, false), observation);
    return {};
  }
  overflow->observation = observation;
  return Observer::TokenOf(event, kOverflowCallbacks, reinterpret_cast<std::uintptr_t>(overflow));
}

// `sole` is what SolePair gave.
[[gnu::always_inline]] inline EventToken Begin(const Event& event, const Callbacks* sole) {
  if (__builtin_expect(sole == nullptr, 0)) return BeginWithMany(event);
  std::uint64_t state = 0;
  if (!Observer::StartOne(event, *sole, state)) return {};
  return Observer::TokenOf(event, *sole, state);
}

EventToken BeginRange(const ScopeName& name, EventDetails details) {
  const ThreadContext& thread = ThisThread();
  if (!IsWatched(process_context.scope_gate, thread)) return {};
  if (const ScopeLabel* const label = FindRepeatedLabel(name)) {
    return Begin(Access::Make<Event>(label, details.stack),
                 SolePair(&CallbackList::for_scopes, thread));
  }
  std::unique_ptr<Overflow> overflow(new (std::nothrow) Overflow);
  if (overflow != nullptr) overflow->name.reset(new (std::nothrow) char[LabelBytes(name)]);
  if (overflow == nullptr || overflow->name == nullptr) return {};
  overflow->label = WriteLabel(name, overflow->name.get());
  const auto event = Access::Make<Event>(&overflow->label, details.stack);
  return BeginWithOverflow(event, std::move(overflow));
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
  using internal::Frame;
  const internal::ThreadContext& thread = internal::ThisThread();
  if (!internal::IsWatched(internal::process_context.operator_gate, thread)) return {};
  Frame frame;
  frame.table = internal::Access::TableOf(op);
  frame.arguments = const_cast<void**>(internal::kAbsentInputs.addresses);
  frame.signature = &internal::kAbsentInputs.signature;
  if (details.inputs != nullptr && op.is_external()) {
    frame.arguments = const_cast<void**>(details.inputs);
    frame.signature = internal::Entry::Of(frame.table).external_signature;
  }
  return internal::Begin(internal::Access::Make<Event>(&frame, details.stack),
                         internal::SolePair(&internal::CallbackList::for_operators, thread));
}

EventToken BeginScope(std::string_view name, EventDetails details) {
  return internal::BeginRange({name, 0, false}, details);
}

EventToken BeginGraph(std::int64_t graph_id, std::string_view name, EventDetails details) {
  return internal::BeginRange({name, graph_id, true}, details);
}

void EndEvent(const EventToken& token, bool failed) { internal::Observer::End(token, failed); }

}  // namespace keyway
