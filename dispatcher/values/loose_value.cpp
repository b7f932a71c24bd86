#include "keyway/dispatcher/loose_value.h"

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/scalar_reader.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"

namespace keyway {
namespace {

using internal::TypeKind;

LooseValue ReadScalar(ValueView value) {
  const internal::Box& box = internal::Access::BoxOf(value);
  internal::ScalarReader reader;
  box.type->describe(box.address, reader);
  const auto loosen = [value](auto scalar) -> LooseValue {
    if constexpr (std::is_same_v<decltype(scalar), std::monostate>) {
      return {};
    } else if constexpr (std::is_same_v<decltype(scalar), std::uint64_t>) {
      return scalar <= INT64_MAX ? LooseValue(static_cast<std::int64_t>(scalar))
                                 : LooseValue(value);
    } else {
      return scalar;
    }
  };
  return std::visit(loosen, reader.scalar);
}

}  // namespace

LooseValue TakeApart(ValueView value) {
  const internal::Box& box = internal::Access::BoxOf(value);
  if (box.type == nullptr || std::string_view(box.type->name) == "std::monostate") return {};
  const internal::TypeInfo& type = *box.type;
  if (type.walk == nullptr) {
    const bool is_number =
        type.kind == TypeKind::kScalar && type.number != internal::NumberKind::kNone;
    return is_number || type.kind == TypeKind::kString ? ReadScalar(value) : LooseValue(value);
  }
  LooseValue whole = LooseValue::List({});
  Walk(box.address, type, [&](const void* element, const internal::TypeInfo& element_type) {
    ValueView part;
    internal::Access::BoxOf(part) = {const_cast<void*>(element), &element_type};
    whole.elements.push_back(TakeApart(part));
    return true;
  });
  if (type.kind == TypeKind::kTuple) whole.kind = LooseValue::Kind::kTuple;
  if (type.kind == TypeKind::kTuple || type.kind == TypeKind::kRange) return whole;
  return whole.elements.empty() ? LooseValue() : std::move(whole.elements[0]);
}

}  // namespace keyway
