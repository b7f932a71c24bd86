// Checks boxed values against an operator's signature. The errors name the place and both types.

#ifndef KEYWAY_DISPATCHER_CORE_TYPE_CHECK_H_
#define KEYWAY_DISPATCHER_CORE_TYPE_CHECK_H_

#include <cstddef>
#include <string_view>

#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/types/boxing.h"

namespace keyway::internal {

// Throws "keyway: <the operator>: <problem>".
[[noreturn]] void FailCall(const OperatorRecord& op, std::string_view problem);

void CheckArgumentIndex(const OperatorRecord& op, std::size_t index);

// `value` must be of the parameter's type, and not const if the parameter is a mutable reference.
void CheckArgument(const Entry& entry, std::size_t index, const Box& value);

// The same for a result, which must also be an lvalue if the operator returns a reference.
void CheckResult(const Entry& entry, const Box& value);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_TYPE_CHECK_H_
