// Builds values of a type that is known only by its descriptor.

#ifndef KEYWAY_DISPATCHER_VALUES_VALUE_BUILDER_H_
#define KEYWAY_DISPATCHER_VALUES_VALUE_BUILDER_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"

namespace keyway::internal {

// Builds one value at the address that it is given, or throws.
using Construct = absl::FunctionRef<void(void* to)>;

// Makes one OwnedValue, and collects the memory that the views in it refer to.
class ValueBuilder {
 public:
  // The parts of one container, which are added in order.
  class Parts {
   public:
    // Throws if a container of this type cannot be built.
    Parts(const TypeInfo& container, std::size_t count);

    // `type` is one of the container's TypeInfo::elements.
    void Add(const TypeInfo& type, Construct construct);

   private:
    friend class ValueBuilder;

    const TypeInfo& container_;
    std::size_t count_;  // The number of parts or, for a variant, the alternative's index.
    std::vector<void*> addresses_;
    Blocks blocks_;
  };

  void Assemble(Parts parts, void* to);
  void AssembleString(const TypeInfo& type, std::string_view text, void* to);

  // Allocates the value and runs `construct` on it. A null `ownership` means `type.ownership`.
  OwnedValue Build(const TypeInfo& type, const Ownership* ownership, Construct construct);

 private:
  Blocks referred_to_;
};

// Copies a value together with whatever its spans and string views refer to. Each part of type
// `wanted` is built by `replace` instead of being copied; a null `wanted` replaces nothing. This
// implements ValueView::Replace and the constructor of OwnedValue.
OwnedValue DeepCopy(const Box& from, const TypeInfo* wanted, Replacer replace, void* context);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_VALUES_VALUE_BUILDER_H_
