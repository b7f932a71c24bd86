// The C API's functions that find, define and call operators.

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/c_api/values.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/dispatcher/value.h"

namespace keyway::internal {
namespace {

std::vector<OwnedValue> ArgumentsFor(Operator op, const keyway_value* args, std::size_t count) {
  std::vector<LooseValue> positional;
  std::vector<TypeMap::Keyword> keywords;
  // By name, an argument may be left out, or be one that only a keyword can give.
  const bool has_names = count <= op.schema().arguments.size();
  for (std::size_t i = 0; i < count; ++i) {
    const keyway_value& value = Given(args, "args")[i];
    if (!has_names) {
      positional.push_back(Loosen(value));
    } else if (value.kind != KEYWAY_DEFAULT) {
      keywords.emplace_back(op.arg_name(i), Loosen(value));
    }
  }
  return ExposedTypes().Complete(op, positional, keywords);
}

keyway_status CallFromC(const keyway_operator* handle, std::optional<KeySet> keys,
                        const keyway_value* args, std::size_t count, keyway_owned** result) {
  return Guarded([&] {
    const Operator op = OperatorOf(handle);
    std::vector<OwnedValue> arguments = ArgumentsFor(op, args, count);
    OwnedValue value = keys ? op.RedispatchBoxed(*keys, arguments) : op.CallBoxed(arguments);
    if (result != nullptr) *result = new keyway_owned(std::move(value), std::move(arguments));
  });
}

}  // namespace
}  // namespace keyway::internal

using keyway::internal::Given;
using keyway::internal::Guarded;
using keyway::internal::HandleOf;

keyway_status keyway_define(const char* schema, const keyway_operator** op) {
  return Guarded([&] {
    *Given(op, "op") = HandleOf(keyway::internal::ExposedTypes().Define(Given(schema, "schema")));
  });
}

keyway_status keyway_find_operator(const char* full_name, const keyway_operator** op) {
  bool is_missing = false;
  const keyway_status status = Guarded([&] {
    const std::optional<keyway::Operator> found =
        keyway::FindOperator(Given(full_name, "full_name"));
    is_missing = !found;
    // For a missing one, GetOperator throws the error that says why.
    *Given(op, "op") = HandleOf(found ? *found : keyway::GetOperator(full_name));
  });
  return status == KEYWAY_ERROR && is_missing ? KEYWAY_NOT_FOUND : status;
}

const char* keyway_operator_name(const keyway_operator* op) {
  return op != nullptr ? keyway::internal::OperatorOf(op).full_name().data() : "";
}

keyway_status keyway_call_operator(const keyway_operator* op, const keyway_value* args,
                                   std::size_t count, keyway_owned** result) {
  return keyway::internal::CallFromC(op, std::nullopt, args, count, result);
}

keyway_status keyway_redispatch_operator(const keyway_operator* op, keyway_keys keys,
                                         const keyway_value* args, std::size_t count,
                                         keyway_owned** result) {
  return keyway::internal::CallFromC(op, keyway::KeySet::FromBits(keys), args, count, result);
}
