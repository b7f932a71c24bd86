#include "keyway/dispatcher/loose_value.h"

#include <cstdint>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/internal/type_kind.h"
#include "keyway/dispatcher/runtime/ownership.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/value.h"

namespace keyway {
namespace {

using internal::TypeKind;

// Receives the description of a number or a string, and so needs only some of the methods.
class ScalarReader final : public ArgWriter {
 public:
  explicit ScalarReader(LooseValue& value) : value_(value) {}

  void None() override { value_ = {}; }
  void Bool(bool value) override { value_ = value; }
  void Int(std::int64_t value) override { value_ = value; }
  void Unsigned(std::uint64_t value) override {
    if (value <= INT64_MAX)
      value_ = static_cast<std::int64_t>(value);  // A larger one stays an object.
  }
  void Float(double value) override { value_ = value; }
  void String(StringRef value) override { value_ = std::string_view(value.data(), value.size()); }
  void Opaque(StringRef /*type_name*/) override {}
  void BeginList() override {}
  void EndList() override {}

 private:
  void WriteTensor(StringRef /*dtype*/, const Extents& /*sizes*/,
                   const Extents& /*strides*/) override {}

  LooseValue& value_;
};

}  // namespace

LooseValue TakeApart(ValueView value) {
  const internal::Box& box = internal::Access::BoxOf(value);
  if (box.type == nullptr || std::string_view(box.type->name) == "std::monostate") return {};
  const internal::TypeInfo& type = *box.type;
  if (type.walk == nullptr) {
    LooseValue leaf = value;
    if (type.kind == TypeKind::kString ||
        (type.kind == TypeKind::kScalar && type.number != internal::NumberKind::kNone)) {
      ScalarReader reader(leaf);
      type.describe(box.address, reader);
    }
    return leaf;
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
