// The inside of ValueView and OwnedValue.

#ifndef KEYWAY_DISPATCHER_TYPES_BOXING_H_
#define KEYWAY_DISPATCHER_TYPES_BOXING_H_

#include <cstddef>
#include <type_traits>

#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"

namespace keyway::internal {

// A boxed value: its address, with descriptors that stand in for its C++ type. A Box owns nothing.
struct Box {
  void* address = nullptr;
  const TypeInfo* type = nullptr;
  const Ownership* ownership = nullptr;  // Null if the value cannot be moved or copied from here.
  Passing passing = Passing::kConstRef;
};

// Memory for `count` values of one type. An OwnedValue has a linked list of blocks. If it owns its
// value, that is in the first block, and the later blocks hold whatever the value's views refer to.
struct Block {
  Block* next = nullptr;
  void* values = nullptr;
  const Ownership* ownership = nullptr;  // Null for characters, or while there are no values.
  std::size_t count = 0;
  // Zero if the block is in a ResultRoom rather than on the heap. Such a block is available for
  // reuse while `values` is null.
  std::size_t heap_alignment = 0;
};

// Destroys the values in a list, and frees its memory.
void Release(Block* blocks) noexcept;

// Builds at `to` the replacement for the value at `from`.
using Replacer = void (*)(void* context, const void* from, void* to);

struct FallbackRunner;
struct ValueAccess;

// The runtime's way into the private parts of the public classes.
struct Access {
  template <class View>
  static auto& BoxOf(View& view) {
    return view.box_;
  }
  template <class Handle>
  static auto HeadOf(Handle op) {
    return op.head_;
  }
  template <class T, class... Args>
  static T Make(Args&&... args) {
    return T(static_cast<Args&&>(args)...);
  }
};

inline bool IsSameType(const TypeInfo* a, const TypeInfo& b) {
  return a != nullptr && IsSameType(a->id, b.id);
}

// How to move and copy a value that the program boxes explicitly, or null if it cannot be moved.
// Unlike TypeInfo::ownership, this trusts std::is_copy_constructible. See movable.h.
template <class T>
constexpr const Ownership* OwnershipOf() {
  if constexpr (std::is_move_constructible_v<T>) {
    return &kOwnership<T, IsCopyable<T, true>()>;
  } else {
    return nullptr;
  }
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_BOXING_H_
