#include "keyway/dispatcher/values/ownership.h"

#include <algorithm>
#include <cstddef>
#include <new>
#include <string_view>
#include <utility>
#include <variant>

#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/scalar_reader.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

// How to move or copy the value, or null if it cannot be done. The Box's own Ownership is tried
// first, because the code that boxed the value may know of a copy that the type's descriptor omits.
const Ownership* OwnershipFor(const Box& from) {
  for (const Ownership* ownership : {from.ownership, from.type->ownership}) {
    if (ownership == nullptr) continue;
    if (from.passing == Passing::kRvalueRef || ownership->copy != nullptr) return ownership;
  }
  return nullptr;
}

// Whether a value consists only of views. If so, nothing that is reachable through it is destroyed
// along with it.
bool IsOnlyViews(const void* value, const TypeInfo& type) {
  if (type.kind != TypeKind::kRange && type.kind != TypeKind::kTuple) return type.is_view;
  bool is_only_views = true;
  Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
    const bool is_borrowed = type.is_view && !IsWithin(element, value, type.size);
    is_only_views = is_borrowed || IsOnlyViews(element, element_type);
    return is_only_views && !(is_borrowed && type.kind == TypeKind::kRange);
  });
  return is_only_views;
}

[[gnu::noinline]] void ReleaseList(Block* blocks) noexcept {
  while (blocks != nullptr) {
    Block* const block = std::exchange(blocks, blocks->next);
    for (std::size_t i = block->ownership != nullptr ? block->count : 0; i-- > 0;) {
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
  // The result of a boxed call is usually alone in a ResultRoom.
  if (blocks == nullptr || blocks->heap_alignment != 0 || blocks->next != nullptr ||
      blocks->count != 1 || blocks->ownership == nullptr)
    return ReleaseList(blocks);
  blocks->ownership->destroy(blocks->values);
  blocks->values = nullptr;
  blocks->count = 0;
}

void Prepend(Blocks front, Blocks& list) noexcept {
  if (front == nullptr) return;
  Block* last = front.get();
  while (last->next != nullptr) last = last->next;
  last->next = list.release();
  list = std::move(front);
}

std::string_view TextOf(const void* value, const TypeInfo& type) {
  ScalarReader reader;
  type.describe(value, reader);
  const auto* const text = std::get_if<std::string_view>(&reader.scalar);
  return text != nullptr ? *text : std::string_view();
}

bool LeadsInto(const void* value, const TypeInfo& type, const Block* blocks) {
  const auto is_in_blocks = [blocks](const void* address) {
    for (const Block* block = blocks; block != nullptr; block = block->next) {
      const std::size_t size = block->ownership != nullptr ? block->ownership->size : 1;
      if (IsWithin(address, block->values, block->count * size)) return true;
    }
    return false;
  };
  if (!HasViews(type)) return false;
  if (type.walk == nullptr) return is_in_blocks(TextOf(value, type).data());
  bool leads = false;
  Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
    leads = is_in_blocks(element) || LeadsInto(element, element_type, blocks);
    return !leads;
  });
  return leads;
}

bool CanTransfer(const Box& from) { return OwnershipFor(from) != nullptr; }

void CheckTransfer(const Box& from) {
  if (CanTransfer(from)) return;
  throw Error(support::Concat("keyway: cannot copy this boxed ",
                              support::Printable(from.type->name),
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
    // The new value may refer into the old blocks, so they are kept. But if the old value is itself
    // only views, nothing can refer into it, and its own block is freed. Otherwise a loop of such
    // assignments would keep one more block each time.
    const bool is_flat =
        type != nullptr && type->is_view && type->kind != internal::TypeKind::kTuple;
    if (is_owner() && other.is_owner() && (is_flat || IsSameType(type, *new_type)) &&
        internal::IsOnlyViews(view_.address(), *type)) {
      old.reset(std::exchange(old->next, nullptr));
    }
    Prepend(internal::Blocks(other.blocks_), old);
    other.blocks_ = old.release();
  }
  Swap(other);
  return *this;
}

}  // namespace keyway
