#include "keyway/dispatcher/value.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/dispatcher/values/value_builder.h"
#include "keyway/support/concat.h"
#include "keyway/support/fixed_text.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

using internal::TypeInfo;
using support::Printable;

void DescribeValue(const void* value, const TypeInfo& type, ArgWriter& out) {
  constexpr std::size_t kMaxElements = 1024;
  if (type.describe != nullptr) return type.describe(value, out);
  if (type.walk == nullptr) return out.Opaque(type.name);

  const bool is_list = type.kind >= internal::TypeKind::kRange;
  std::size_t count = 0;
  if (is_list) out.BeginList();
  Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
    const bool fits = ++count <= kMaxElements;
    fits ? DescribeValue(element, element_type, out) : out.Opaque("...");
    return fits;
  });
  if (is_list) out.EndList();
  if (!is_list && count == 0) out.None();
}

void SearchValue(const void* value, const TypeInfo& type, const TypeInfo& wanted,
                 internal::ElementVisitor visit, void* context) {
  if (internal::IsSameType(&type, wanted)) {
    visit(context, value, type);
  } else if (type.walk != nullptr) {
    Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
      SearchValue(element, element_type, wanted, visit, context);
      return true;
    });
  }
}

// Writes a description as one line.
class LineWriter final : public ArgWriter {
 public:
  explicit LineWriter(support::FixedText& text) : text_(text) {}

  void None() override { Next().Add("None"); }
  void Bool(bool value) override { Next().Add(value ? "true" : "false"); }
  void Int(std::int64_t value) override { Next().AddNumber(value); }
  void Unsigned(std::uint64_t value) override { Next().AddNumber(value); }
  void Float(double value) override { Next().AddDouble(value); }
  void String(StringRef value) override { Next().Add("\"").AddPrintable(View(value)).Add("\""); }
  void Opaque(StringRef type_name) override { Next().AddPrintable(View(type_name)); }
  void BeginList() override {
    Next().Add("[");
    first_ = true;
  }
  void EndList() override {
    text_.Add("]");
    first_ = false;
  }

 private:
  static std::string_view View(StringRef text) { return {text.data(), text.size()}; }

  void WriteTensor(StringRef dtype, const Extents& sizes, const Extents& /*strides*/) override {
    Next().AddPrintable(View(dtype)).Add("[");
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      text_.Add(i == 0 ? "" : ", ").AddNumber(sizes[i]);
    }
    text_.Add("]");
  }

  support::FixedText& Next() { return text_.Add(std::exchange(first_, false) ? "" : ", "); }

  support::FixedText& text_;
  bool first_ = true;
};

}  // namespace

void ValueView::DescribeParts(const void* value, const TypeInfo* type, ArgWriter& out) {
  type != nullptr ? DescribeValue(value, *type, out) : out.None();
}

std::string ValueView::ToString() const {
  std::array<char, 200> buffer;
  return std::string(Print(buffer.data(), buffer.size()));
}

std::string_view ValueView::Print(char* buffer, std::size_t size) const {
  support::FixedText text(buffer, size);
  LineWriter writer(text);
  Describe(writer);
  return text.view();
}

void ValueView::Search(const TypeInfo& wanted, internal::ElementVisitor visit,
                       void* context) const {
  if (has_value()) SearchValue(box_.address, *box_.type, wanted, visit, context);
}

void ValueView::FailWrongType(const TypeInfo& wanted) const {
  throw Error(support::Concat(
      "keyway: this value is of type ", Printable(type_name()), ", not ", Printable(wanted.name),
      ". Test it with Is<T>() first.",
      ExplainNamesakes(internal::KeepType(box_.type), internal::KeepType(&wanted))));
}

void ValueView::FailConst() const {
  throw Error(support::Concat("keyway: this ", Printable(type_name()),
                              " is const. In a fallback, replace it with SetArg."));
}

OwnedValue ValueView::Rebuild(const TypeInfo& wanted, const internal::Ownership& ownership,
                              internal::Replacer replace, void* context) const {
  internal::Box from = box_;
  from.passing = internal::Passing::kConstRef;
  if (IsSameType(from.type, wanted)) from.ownership = &ownership;
  return DeepCopy(from, &wanted, replace, context);
}

OwnedValue::OwnedValue(ValueView value)
    : OwnedValue(DeepCopy(value.box_, nullptr, nullptr, nullptr)) {}

}  // namespace keyway
