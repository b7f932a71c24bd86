#include "keyway/dispatcher/interpreter/converter.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/interpreter/mapped_type.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/dispatcher/values/value_builder.h"

namespace keyway::internal {
namespace {

template <class Int>
bool ConvertInteger(std::int64_t value, void* to) {
  const auto narrow = static_cast<Int>(value);
  if (to != nullptr) std::memcpy(to, &narrow, sizeof(narrow));
  return static_cast<std::int64_t>(narrow) == value && (narrow > 0) == (value > 0);
}

bool ConvertNumber(const LooseValue& value, const TypeInfo& type, void* to) {
  if (type.number == NumberKind::kBool)
    return value.kind == LooseValue::Kind::kBool && ConvertInteger<bool>(value.integer, to);
  if (type.number == NumberKind::kFloat) {
    double real =
        value.kind == LooseValue::Kind::kInt ? static_cast<double>(value.integer) : value.real;
    void* const part = &real;
    if (to != nullptr) type.assemble(to, &part, 1);
    return value.kind == LooseValue::Kind::kInt || value.kind == LooseValue::Kind::kFloat;
  }
  if (value.kind != LooseValue::Kind::kInt) return false;
  const bool is_signed = type.number == NumberKind::kSigned;
  switch (type.size) {
    case 1:
      return (is_signed ? &ConvertInteger<std::int8_t>
                        : &ConvertInteger<std::uint8_t>)(value.integer, to);
    case 2:
      return (is_signed ? &ConvertInteger<std::int16_t>
                        : &ConvertInteger<std::uint16_t>)(value.integer, to);
    case 4:
      return (is_signed ? &ConvertInteger<std::int32_t>
                        : &ConvertInteger<std::uint32_t>)(value.integer, to);
    case 8:
      return (is_signed ? &ConvertInteger<std::int64_t>
                        : &ConvertInteger<std::uint64_t>)(value.integer, to);
    default:
      return false;
  }
}

// Conversion takes two passes. With a null `to`, each method only returns whether the value fits.
// The second pass gives an address at which to build the value, and runs only if the first
// succeeded.
class Converter {
 public:
  Converter(const std::vector<MappedType>& mapped, ValueBuilder& builder)
      : mapped_(mapped), builder_(builder) {}

  bool Convert(const LooseValue& value, const TypeInfo& type, void* to) {
    if (value.kind == LooseValue::Kind::kObject) {
      const Box& box = Access::BoxOf(value.object);
      if (IsSameType(box.type, type)) {
        if (to != nullptr) Transfer(to, box);
        return true;
      }
    }
    for (auto mapped = mapped_.rbegin(); mapped != mapped_.rend(); ++mapped) {
      if (mapped->convert && IsSameType(mapped->type, type) && mapped->convert(value, to))
        return true;
    }
    if (value.kind == LooseValue::Kind::kObject) {
      const LooseValue parts = TakeApart(value.object);
      const bool is_whole = parts.kind == LooseValue::Kind::kObject &&
                            Access::BoxOf(parts.object).type == Access::BoxOf(value.object).type;
      if (!is_whole) return Convert(parts, type, to);
    }
    switch (type.kind) {
      case TypeKind::kScalar:
        if (type.number != NumberKind::kNone) return ConvertNumber(value, type, to);
        return value.kind == LooseValue::Kind::kNone &&
               std::string_view(type.name) == "std::monostate";
      case TypeKind::kString:
        if (to != nullptr) builder_.AssembleString(type, value.text, to);
        return value.kind == LooseValue::Kind::kString;
      case TypeKind::kNullable:
        return ConvertParts(&value, value.kind == LooseValue::Kind::kNone ? 0 : 1, type,
                            type.elements, to);
      case TypeKind::kReference:
        return ConvertParts(&value, 1, type, type.elements, to);
      case TypeKind::kVariant:
        return ConvertVariant(value, type, to);
      case TypeKind::kRange:
      case TypeKind::kTuple:
        return (value.kind == LooseValue::Kind::kList || value.kind == LooseValue::Kind::kTuple) &&
               ConvertParts(value.elements.data(), value.elements.size(), type, type.elements, to);
      default:
        return false;
    }
  }

 private:
  // For a tuple, `types` has a type for each part. For any other container, types[0] is the type of
  // every part.
  bool ConvertParts(const LooseValue* values, std::size_t count, const TypeInfo& whole,
                    const TypeInfo* const* types, void* to) {
    const std::size_t step = whole.kind == TypeKind::kTuple ? 1 : 0;
    if (to == nullptr) {
      for (std::size_t i = 0; i < count; ++i, types += step) {
        if (*types == nullptr || !Convert(values[i], **types, nullptr)) return false;
      }
      return step == 0 || *types == nullptr;
    }
    ValueBuilder::Parts parts(whole, count);
    for (std::size_t i = 0; i < count; ++i, types += step) {
      parts.Add(**types, [&](void* part) { Convert(values[i], **types, part); });
    }
    builder_.Assemble(std::move(parts), to);
    return true;
  }

  // Chooses the first alternative that fits. An integer becomes a float only if no other
  // alternative can hold it.
  bool ConvertVariant(const LooseValue& value, const TypeInfo& variant, void* to) {
    for (const bool allows_float : {value.kind != LooseValue::Kind::kInt, true}) {
      for (const TypeInfo* const* type = variant.elements; *type != nullptr; ++type) {
        if ((allows_float || (*type)->number != NumberKind::kFloat) &&
            Convert(value, **type, nullptr)) {
          return ConvertParts(&value, 1, variant, type, to);
        }
      }
    }
    return false;
  }

  const std::vector<MappedType>& mapped_;
  ValueBuilder& builder_;
};

}  // namespace

std::optional<OwnedValue> Convert(const LooseValue& value, const TypeInfo& type,
                                  const Ownership* ownership,
                                  const std::vector<MappedType>& mapped) {
  ValueBuilder builder;
  Converter converter(mapped, builder);
  if (!converter.Convert(value, type, nullptr)) return std::nullopt;
  return builder.Build(type, ownership, [&](void* to) { converter.Convert(value, type, to); });
}

}  // namespace keyway::internal
