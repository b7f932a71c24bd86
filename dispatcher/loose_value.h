// Values as a scripting language has them, with no exact C++ type. They come from taking a value
// apart and from a schema's defaults, and a TypeMap turns them into arguments.

#ifndef KEYWAY_DISPATCHER_LOOSE_VALUE_H_
#define KEYWAY_DISPATCHER_LOOSE_VALUE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

// A plain value, except that an object in it is borrowed. Only the field for its kind is set.
struct LooseValue {
  enum class Kind : unsigned char { kNone, kBool, kInt, kFloat, kString, kList, kTuple, kObject };

  LooseValue() = default;

  // A number or a string is copied. Anything else becomes an object.
  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <class T, class = std::enable_if_t<!std::is_same_v<internal::Bare<T>, LooseValue>>>
  LooseValue(T&& value) {
    using Bare = internal::Bare<T>;
    if constexpr (internal::IsReal<Bare>()) {
      kind = Kind::kFloat;
      real = static_cast<double>(value);
    } else if constexpr (std::is_integral_v<Bare> && (std::is_signed_v<Bare> || sizeof(Bare) < 8)) {
      kind = std::is_same_v<Bare, bool> ? Kind::kBool : Kind::kInt;
      integer = std::int64_t{value};
    } else if constexpr (std::is_convertible_v<T, std::string_view> &&
                         !std::is_null_pointer_v<Bare>) {
      kind = Kind::kString;
      text = std::string_view(value);
    } else {
      kind = Kind::kObject;
      object = std::forward<T>(value);
    }
  }
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  static LooseValue List(std::vector<LooseValue> elements) {
    LooseValue list;
    list.kind = Kind::kList;
    list.elements = std::move(elements);
    return list;
  }

  Kind kind = Kind::kNone;
  std::int64_t integer = 0;  // Also for a bool.
  double real = 0;
  std::string text;
  std::vector<LooseValue> elements;  // Of a list or a tuple.
  ValueView object;
};

// The parts of any value, at every depth. An optional, a pointer or a variant gives what it holds,
// or None, and an enum gives its number. A class with ArgTraits is an object, and so is whatever
// has no other kind, such as a complex number. Safe on any thread that may read the value.
LooseValue TakeApart(ValueView value);

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_LOOSE_VALUE_H_
