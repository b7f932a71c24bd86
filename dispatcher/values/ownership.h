// Moving and copying boxed values, and the memory that an OwnedValue keeps them in.

#ifndef KEYWAY_DISPATCHER_VALUES_OWNERSHIP_H_
#define KEYWAY_DISPATCHER_VALUES_OWNERSHIP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"

namespace keyway::internal {

struct ReleaseBlocks {
  void operator()(Block* blocks) const { Release(blocks); }
};
using Blocks = std::unique_ptr<Block, ReleaseBlocks>;

// A block with `bytes` of room, and no value in it yet.
Blocks NewBlock(std::size_t bytes, std::size_t alignment);

// Puts the blocks of `front` before those of `list`.
void Prepend(Blocks front, Blocks& list) noexcept;

// The runtime's way into OwnedValue and ResultRoom.
struct ValueAccess {
  using Holding = OwnedValue::Holding;

  [[gnu::always_inline]] static OwnedValue Make(Box box, Blocks blocks, Holding holding) {
    OwnedValue value;
    // Copied field by field. A whole-struct copy would use wide loads of fields that were just
    // stored separately, which defeats store forwarding and stalls the processor.
    Box& own = Access::BoxOf(value.view_);
    own.address = box.address;
    own.type = box.type;
    own.ownership = box.ownership;
    own.passing = box.passing;
    value.blocks_ = blocks.release();
    value.holding_ = holding;
    return value;
  }
  static const Box& BoxOf(const OwnedValue& value) { return Access::BoxOf(value.view_); }
  static Holding HoldingOf(const OwnedValue& value) { return value.holding_; }
  static bool HasOtherBlocks(const OwnedValue& value) {
    return value.is_owner() && value.blocks_->next != nullptr;
  }

  static const Block* BlocksOf(const OwnedValue& value) { return value.blocks_; }
  static bool UsesRoom(const OwnedValue& value) {
    const Block* block = value.blocks_;
    while (block != nullptr && block->heap_alignment != 0) block = block->next;
    return block != nullptr;
  }

  // An empty block in `room` if that is given, unused and large enough, and otherwise on the heap.
  static Blocks Reserve(ResultRoom* room, std::size_t size, std::size_t alignment) {
    if (room == nullptr || room->block_.values != nullptr || size > ResultRoom::kSize ||
        alignment > alignof(std::max_align_t)) {
      return NewBlock(size, alignment);
    }
    room->block_.values = &room->bytes_[0];
    return Blocks(&room->block_);
  }
};

// Whether Transfer can work: an rvalue must be movable, and anything else copyable.
bool CanTransfer(const Box& from);

// Throws an Error that says how to fix the call, unless CanTransfer.
void CheckTransfer(const Box& from);

// Builds a value at `to` by moving from an rvalue, or copying from anything else. Returns how to
// own the new value.
const Ownership& Transfer(void* to, const Box& from);

// Moves or copies a value to the heap, as its own constructor would: a span in the copy refers to
// the same elements.
OwnedValue ShallowCopy(const Box& from);

inline bool IsWithin(const void* address, const void* start, std::size_t size) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start) < size;
}

// The text of a value whose kind is kString. Its data is null for a null pointer.
std::string_view TextOf(const void* value, const TypeInfo& type);

// Whether any view in `value` points into one of `blocks`.
bool LeadsInto(const void* value, const TypeInfo& type, const Block* blocks);

// Whether `test` holds for a type, or for any type that it may hold.
template <class Test>
bool AnyPart(const TypeInfo& type, Test test) {
  if (test(type)) return true;
  for (const TypeInfo* const* element = type.elements; *element != nullptr; ++element) {
    if (AnyPart(**element, test)) return true;
  }
  return false;
}

inline bool HasViews(const TypeInfo& type) {
  return AnyPart(type, [](const TypeInfo& part) { return part.is_view; });
}

// Calls `visit(element, type)` on a container's elements until it returns false.
template <class Visitor>
void Walk(const void* container, const TypeInfo& type, Visitor visit) {
  type.walk(
      container,
      [](void* context, const void* element, const TypeInfo& element_type) -> bool {
        return (*static_cast<Visitor*>(context))(element, element_type);
      },
      &visit);
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_VALUES_OWNERSHIP_H_
