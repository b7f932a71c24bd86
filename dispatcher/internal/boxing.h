// The inside of ValueView and OwnedValue.

#ifndef KEYWAY_DISPATCHER_INTERNAL_BOXING_H_
#define KEYWAY_DISPATCHER_INTERNAL_BOXING_H_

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

struct FallbackRunner;

// The runtime's way into the private parts of the public classes.
struct Access {
  template <class View>
  static auto& BoxOf(View& view) {
    return view.box_;
  }
  template <class Owner>
  static auto& ViewOf(Owner& owner) {
    return owner.view_;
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
  return a == &b || (a != nullptr && a->size == b.size && __builtin_strcmp(a->name, b.name) == 0);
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
