// Turns boxed values into those of the C API, and back.

#ifndef KEYWAY_DISPATCHER_C_API_VALUES_H_
#define KEYWAY_DISPATCHER_C_API_VALUES_H_

#include <forward_list>
#include <vector>

#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"

namespace keyway::internal {

// Holds the items of the lists that it has made. All else in its values is borrowed.
class CValues {
 public:
  void Make(const Box& box, keyway_value& out);

  // A quicker Make for a class with ArgTraits. Returns false for anything else.
  static bool TryMakeObject(const Box& box, keyway_value& out) {
    MakeObject(box, out);
    return box.type->kind == TypeKind::kDeclared;
  }

 private:
  static void MakeObject(const Box& box, keyway_value& out) {
    out.kind = KEYWAY_OBJECT;
    out.is_writable = box.passing != Passing::kConstRef ? 1 : 0;
    out.as.object = {box.address, box.type};
  }

  std::forward_list<std::vector<keyway_value>> lists_;
};

// `value` must be an object.
ValueView ViewOfObject(const keyway_value& value);
// Throws for a kind that makes no sense.
LooseValue Loosen(const keyway_value& value);

// What the host has given to ExposeToC.
const TypeMap& ExposedTypes();

}  // namespace keyway::internal

// NOLINTNEXTLINE(readability-identifier-naming)
struct keyway_owned {
  explicit keyway_owned(keyway::OwnedValue owned, std::vector<keyway::OwnedValue> used = {});

  std::vector<keyway::OwnedValue> arguments;  // A result may refer to one that was converted.
  keyway::OwnedValue held;
  keyway::internal::CValues parts;
  keyway_value value = {};
};

#endif  // KEYWAY_DISPATCHER_C_API_VALUES_H_
