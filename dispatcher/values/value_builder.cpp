#include "keyway/dispatcher/values/value_builder.h"

#include <cstddef>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

[[noreturn]] void FailToBuild(const TypeInfo& type) {
  throw Error(support::Concat("keyway: cannot build a ", support::Printable(type.name),
                              " without naming its type. That works for strings, lists, spans, "
                              "optionals, tuples and variants, of classes with kCopyable = true."));
}

// The index of the variant's alternative of this type. TypeInfo::walk gives only the type of what a
// variant holds, so this throws if two alternatives have the same type.
std::size_t AlternativeOf(const TypeInfo& variant, const TypeInfo& type) {
  std::size_t found = 0;
  std::size_t matches = 0;
  for (std::size_t i = 0; variant.elements[i] != nullptr; ++i) {
    if (!IsSameType(variant.elements[i], type)) continue;
    found = i;
    ++matches;
  }
  if (matches != 1) FailToBuild(variant);
  return found;
}

bool IsSpanOrStringView(const TypeInfo& type) {
  return type.is_view && (type.kind == TypeKind::kRange || type.kind == TypeKind::kString);
}

class Copier {
 public:
  Copier(const TypeInfo* wanted, Replacer replace, void* context)
      : wanted_(wanted), replace_(replace), context_(context) {}

  OwnedValue Copy(const Box& from) {
    if (!IsWanted(*from.type) && CanTransfer(from) &&
        !MustRebuild(from.address, *from.type, true)) {
      return ShallowCopy(from);
    }
    if (!IsWanted(*from.type) && from.type->assemble == nullptr) CheckTransfer(from);
    return builder_.Build(*from.type, from.ownership, [&](void* to) { CopyTo(to, from); });
  }

 private:
  bool IsWanted(const TypeInfo& type) const { return IsSameType(wanted_, type); }

  // Whether the value must be rebuilt part by part, because its copy constructor is not enough.
  // That is so if it contains the type being replaced, or a span or string view of outside memory.
  // `is_held` is false for a value reached through a pointer or reference, whose views need no
  // copy.
  bool MustRebuild(const void* value, const TypeInfo& type, bool is_held) const {
    const auto matters = [&](const TypeInfo& t) { return IsWanted(t) || IsSpanOrStringView(t); };
    if (!AnyPart(type, matters)) return false;
    if (IsWanted(type)) return true;
    if (type.walk == nullptr) return is_held && TextOf(value, type).data() != nullptr;
    // What a pointer or a reference leads to is not part of the value.
    const bool is_pointer = type.kind == TypeKind::kNullable && type.assemble == nullptr;
    const bool holds_elements = is_held && !type.is_view && !is_pointer;
    bool must = false;
    Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
      // A small vector of numbers looks like a span, but has its elements inside.
      const bool is_outside = !IsWithin(element, value, type.size);
      must = (is_held && IsSpanOrStringView(type) && is_outside) ||
             MustRebuild(element, element_type, holds_elements);
      return !must;
    });
    return must;
  }

  void CopyTo(void* to, const Box& from) {
    const TypeInfo& type = *from.type;
    if (IsWanted(type)) return replace_(context_, from.address, to);
    if (!MustRebuild(from.address, type, true) && (CanTransfer(from) || type.walk == nullptr)) {
      Transfer(to, from);
    } else if (type.kind == TypeKind::kString) {
      builder_.AssembleString(type, TextOf(from.address, type), to);
    } else {
      CopyParts(to, from);
    }
  }

  void CopyParts(void* to, const Box& from) {
    const TypeInfo& type = *from.type;
    std::size_t count = 0;
    Walk(from.address, type, [&](const void* /*element*/, const TypeInfo& /*type*/) {
      ++count;
      return true;
    });
    // Even a temporary view has no right to move from what it refers to.
    const Passing passing = type.is_view ? Passing::kConstRef : from.passing;
    ValueBuilder::Parts parts(type, count);
    Walk(from.address, type, [&](const void* element, const TypeInfo& element_type) {
      parts.Add(element_type, [&](void* part) {
        CopyTo(part, {const_cast<void*>(element), &element_type, nullptr, passing});
      });
      return true;
    });
    builder_.Assemble(std::move(parts), to);
  }

  const TypeInfo* wanted_;
  Replacer replace_;
  void* context_;
  ValueBuilder builder_;
};

}  // namespace

ValueBuilder::Parts::Parts(const TypeInfo& container, std::size_t count)
    : container_(container), count_(count) {
  const bool is_valueless = container.kind == TypeKind::kVariant && count == 0;
  if (container.assemble == nullptr || is_valueless) FailToBuild(container);
  addresses_.reserve(count);
}

void ValueBuilder::Parts::Add(const TypeInfo& type, Construct construct) {
  if (type.ownership == nullptr) FailToBuild(container_);
  const bool is_array = container_.kind == TypeKind::kRange;
  if (blocks_ == nullptr || !is_array) {
    const std::size_t bytes = type.ownership->size * (is_array ? count_ : 1);
    Prepend(NewBlock(bytes, type.ownership->alignment), blocks_);
    blocks_->ownership = type.ownership;
  }
  if (container_.kind == TypeKind::kVariant) count_ = AlternativeOf(container_, type);
  addresses_.push_back(static_cast<char*>(blocks_->values) +
                       (blocks_->count * type.ownership->size));
  construct(addresses_.back());
  ++blocks_->count;
}

void ValueBuilder::Assemble(Parts parts, void* to) {
  if (!parts.container_.assemble(to, parts.addresses_.data(), parts.count_)) {
    throw Error(support::Concat("keyway: a ", support::Printable(parts.container_.name),
                                " cannot have ", parts.count_, " element(s)."));
  }
  if (parts.container_.is_view) Prepend(std::move(parts.blocks_), referred_to_);
}

void ValueBuilder::AssembleString(const TypeInfo& type, std::string_view text, void* to) {
  if (type.assemble == nullptr) FailToBuild(type);
  Blocks block = NewBlock(text.size() + 1, 1);
  char* const characters = static_cast<char*>(block->values);
  characters[text.copy(characters, text.size())] = '\0';
  block->count = text.size() + 1;
  type.assemble(to, &block->values, text.size());
  if (type.is_view) Prepend(std::move(block), referred_to_);
}

OwnedValue ValueBuilder::Build(const TypeInfo& type, const Ownership* ownership,
                               Construct construct) {
  if (ownership == nullptr) ownership = type.ownership;
  if (ownership == nullptr) FailToBuild(type);
  Blocks block = NewBlock(ownership->size, ownership->alignment);
  construct(block->values);
  block->ownership = ownership;
  block->count = 1;
  const Box box{block->values, &type, ownership, Passing::kMutableRef};
  Prepend(std::move(block), referred_to_);
  return ValueAccess::Make(box, std::move(referred_to_), ValueAccess::Holding::kWhole);
}

OwnedValue DeepCopy(const Box& from, const TypeInfo* wanted, Replacer replace, void* context) {
  return from.type != nullptr ? Copier(wanted, replace, context).Copy(from) : OwnedValue();
}

}  // namespace keyway::internal
