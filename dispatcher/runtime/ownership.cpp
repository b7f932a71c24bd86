#include "keyway/dispatcher/runtime/ownership.h"

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

// Null if the value cannot be transferred. Whoever boxed it may know more than its type does.
const Ownership* OwnershipFor(const Box& from) {
  for (const Ownership* ownership : {from.ownership, from.type->ownership}) {
    if (ownership == nullptr) continue;
    if (from.passing == Passing::kRvalueRef || ownership->copy != nullptr) return ownership;
  }
  return nullptr;
}

// Whether a value of this type holds nothing but views and numbers.
bool IsOnlyViews(const TypeInfo& type) {
  if (type.is_view || type.kind == TypeKind::kScalar) return true;
  for (const TypeInfo* const* element = type.elements; *element != nullptr; ++element) {
    if (!IsOnlyViews(**element)) return false;
  }
  return type.walk != nullptr;
}

}  // namespace

Blocks NewBlock(std::size_t bytes, std::size_t alignment) {
  alignment = std::max(alignment, alignof(Block));
  const std::size_t header = (sizeof(Block) + alignment - 1) & ~(alignment - 1);
  void* const memory = alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__
                           ? ::operator new(header + bytes)
                           : ::operator new(header + bytes, std::align_val_t{alignment});
  return Blocks(::new (memory)
                    Block{nullptr, static_cast<char*>(memory) + header, nullptr, 0, alignment});
}

void Release(Block* blocks) noexcept {
  while (blocks != nullptr) {
    Block* const block = std::exchange(blocks, blocks->next);
    for (std::size_t i = block->count; i-- > 0;) {
      block->ownership->destroy(static_cast<char*>(block->values) + (i * block->ownership->size));
    }
    if (block->heap_alignment == 0) {
      block->next = nullptr;
      block->values = nullptr;
      block->count = 0;
    } else if (block->heap_alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
      ::operator delete(block);
    } else {
      ::operator delete(block, std::align_val_t{block->heap_alignment});
    }
  }
}

void Prepend(Blocks front, Blocks& list) noexcept {
  if (front == nullptr) return;
  Block* last = front.get();
  while (last->next != nullptr) last = last->next;
  last->next = list.release();
  list = std::move(front);
}

bool CanTransfer(const Box& from) { return OwnershipFor(from) != nullptr; }

void CheckTransfer(const Box& from) {
  if (CanTransfer(from)) return;
  throw Error(absl::StrCat("keyway: cannot copy this boxed ", support::Printable(from.type->name),
                           ". Pass it with std::move, pass value.As<T>() to copy it, or put "
                           "kCopyable = true in the ArgTraits of the class."));
}

const Ownership& Transfer(void* to, const Box& from) {
  CheckTransfer(from);
  const Ownership& ownership = *OwnershipFor(from);
  from.passing == Passing::kRvalueRef ? ownership.move(to, from.address)
                                      : ownership.copy(to, from.address);
  return ownership;
}

OwnedValue ShallowCopy(const Box& from) {
  CheckTransfer(from);
  Blocks block = NewBlock(OwnershipFor(from)->size, OwnershipFor(from)->alignment);
  block->ownership = &Transfer(block->values, from);
  block->count = 1;
  const Box box{block->values, from.type, block->ownership, Passing::kMutableRef};
  return ValueAccess::Make(box, std::move(block), ValueAccess::Holding::kValue);
}

}  // namespace internal

OwnedValue& OwnedValue::operator=(OwnedValue other) noexcept {
  const internal::TypeInfo* const type = view_.box_.type;
  const internal::TypeInfo* const new_type = other.view_.box_.type;
  const bool stands_alone = new_type == nullptr || other.holding_ == Holding::kWhole ||
                            (other.is_owner() && !HasViews(*new_type));
  if (blocks_ != nullptr && !stands_alone) {
    // `x = add_.CallBoxed({x, y})` gives back a reference to x's own value, which x goes on owning.
    if (!other.is_owner() && other.view_.address() == view_.address() &&
        IsSameType(type, *new_type)) {
      return *this;
    }
    internal::Blocks old(std::exchange(blocks_, nullptr));
    // A view cannot lead into another view. Dropping that one keeps a loop from piling them up.
    if (is_owner() && other.is_owner() &&
        (type->is_view || (IsSameType(type, *new_type) && internal::IsOnlyViews(*type)))) {
      old.reset(std::exchange(old->next, nullptr));
    }
    Prepend(internal::Blocks(other.blocks_), old);
    other.blocks_ = old.release();
  }
  Swap(other);
  return *this;
}

}  // namespace keyway
