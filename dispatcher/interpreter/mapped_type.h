#ifndef KEYWAY_DISPATCHER_INTERPRETER_MAPPED_TYPE_H_
#define KEYWAY_DISPATCHER_INTERPRETER_MAPPED_TYPE_H_

#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway::internal {

// One line of a TypeMap.
struct MappedType {
  // Returns whether it can convert the value. Unless `to` is null, it then builds the result there.
  using Convert = std::function<bool(const LooseValue& value, void* to)>;

  std::string name;
  const TypeInfo* type;
  const Ownership* ownership;  // Null if it cannot be moved.
  Passing passing;             // As the type was written.
  Convert convert;             // May be null.
};

template <class T>
MappedType MapType(std::string name, MappedType::Convert convert) {
  MappedType mapped{std::move(name), &kTypeInfo<Bare<T>>, nullptr, PassingOf<T>(),
                    std::move(convert)};
  if constexpr (!std::is_reference_v<T>) mapped.ownership = OwnershipOf<Bare<T>>();
  return mapped;
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERPRETER_MAPPED_TYPE_H_
