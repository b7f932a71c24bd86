// The inside of ValueView and OwnedValue.

#ifndef KEYWAY_DISPATCHER_INTERNAL_BOXING_H_
#define KEYWAY_DISPATCHER_INTERNAL_BOXING_H_

#include <cstddef>
#include <type_traits>

#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/internal/type_kind.h"

namespace keyway::internal {

struct Box {
  void* address = nullptr;
  const TypeInfo* type = nullptr;
  const Ownership* ownership = nullptr;  // Null if the value cannot be moved or copied from here.
  Passing passing = Passing::kConstRef;
};

// Memory for `count` values of one type. An OwnedValue has a list of these: first its own value,
// and then whatever that refers to.
struct Block {
  Block* next = nullptr;
  void* values = nullptr;
  const Ownership* ownership = nullptr;  // Null for characters, or while there are no values.
  std::size_t count = 0;
  std::size_t heap_alignment = 0;  // Zero in a ResultRoom, which is free while `values` is null.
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
  static auto TableOf(Handle op) {
    return op.table_;
  }
  template <class T, class... Args>
  static T Make(Args&&... args) {
    return T(static_cast<Args&&>(args)...);
  }
};

inline bool IsSameType(const TypeInfo* a, const TypeInfo& b) {
  return a != nullptr && IsSameType(a->id, b.id);
}

// For a value that is boxed from its C++ type, where the standard traits are taken at their word.
template <class T>
constexpr const Ownership* OwnershipOf() {
  if constexpr (std::is_move_constructible_v<T>) {
    return &kOwnership<T, IsCopyable<T, true>()>;
  } else {
    return nullptr;
  }
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_BOXING_H_
