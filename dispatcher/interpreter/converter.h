#ifndef KEYWAY_DISPATCHER_INTERPRETER_CONVERTER_H_
#define KEYWAY_DISPATCHER_INTERPRETER_CONVERTER_H_

#include <optional>
#include <vector>

#include "keyway/dispatcher/interpreter/mapped_type.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"

namespace keyway::internal {

// Makes a value of `type` from a loose value, or returns nothing if the loose value does not fit.
// An integer fits any number type that holds it, and a list or a tuple fits any range or tuple
// whose elements fit. A null `ownership` means `type.ownership`.
std::optional<OwnedValue> Convert(const LooseValue& value, const TypeInfo& type,
                                  const Ownership* ownership,
                                  const std::vector<MappedType>& mapped);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERPRETER_CONVERTER_H_
