// The C API's events.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"

namespace keyway::internal {
namespace {

constexpr std::size_t kMostInputs = 255;

// What a keyway_event holds.
struct Tokens {
  EventToken outer;
  EventToken inner;
};
static_assert(sizeof(Tokens) <= sizeof(keyway_event) && std::is_trivially_copyable_v<Tokens>);

void DescribeInput(const void* address, ArgWriter& out) {
  const auto& input = *static_cast<const keyway_input*>(address);
  if (input.dtype == nullptr) return out.Float(input.number);
  out.Tensor(input.dtype, {input.sizes, input.rank},
             {input.strides, input.strides != nullptr ? input.rank : 0});
}

EventToken BeginLabelled(const char* name, const char* label) {
  return label != nullptr ? BeginScope(name, {}, {{"label", label}}) : BeginScope(name);
}

}  // namespace
}  // namespace keyway::internal

keyway_status keyway_declare(const char* name, std::size_t input_count,
                             const keyway_operator** op) {
  namespace internal = keyway::internal;
  return internal::Guarded([&] {
    // DeclareOperator refuses one too many.
    const std::vector<keyway::ExternalParameter> inputs(
        std::min(input_count, internal::kMostInputs + 1),
        {"", "keyway_input", &internal::DescribeInput});
    *internal::Given(op, "op") =
        internal::HandleOf(keyway::DeclareOperator(internal::Given(name, "name"), "", inputs));
  });
}

std::uint32_t keyway_interest() {
  const keyway::Interest interest = keyway::CurrentInterest();
  return (interest.events ? KEYWAY_WANTS_EVENTS : 0) | (interest.inputs ? KEYWAY_WANTS_INPUTS : 0);
}

void keyway_begin_operator(keyway_event* event, const keyway_operator* op,
                           const keyway_input* inputs, keyway_keys backend, const char* label) {
  namespace internal = keyway::internal;
  internal::Tokens tokens;
  if (op != nullptr && internal::OperatorOf(op).is_external()) {
    const keyway::Operator declared = internal::OperatorOf(op);
    std::array<const void*, internal::kMostInputs> addresses;
    for (std::size_t i = 0; inputs != nullptr && i < declared.arg_count(); ++i)
      addresses[i] = &inputs[i];
    if (label != nullptr) tokens.outer = internal::BeginLabelled("labelled", label);
    tokens.inner = BeginOperatorOn(keyway::KeySet::FromBits(backend).Highest(), declared,
                                   {inputs != nullptr ? addresses.data() : nullptr});
  }
  std::memcpy(event, &tokens, sizeof(tokens));
}

void keyway_begin_scope(keyway_event* event, const char* name, const char* label) {
  const keyway::internal::Tokens tokens{
      keyway::internal::BeginLabelled(name != nullptr ? name : "", label), {}};
  std::memcpy(event, &tokens, sizeof(tokens));
}

void keyway_end(const keyway_event* event) {
  keyway::internal::Tokens tokens;
  std::memcpy(static_cast<void*>(&tokens), event, sizeof(tokens));
  EndEvent(tokens.inner);
  EndEvent(tokens.outer);
}
