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
  template <class T, class... Args>
  static T Make(Args&&... args) {
    return T(static_cast<Args&&>(args)...);
  }
};

inline bool IsSameType(const TypeInfo* a, const TypeInfo& b) {
  return a == &b || (a != nullptr && a->size == b.size && __builtin_strcmp(a->name, b.name) == 0);
}

template <class T>
constexpr bool IsCopyable();

template <class... T>
constexpr bool AllCopyable(TypeList<T...> /*types*/) {
  return ((std::is_reference_v<T> || IsCopyable<Bare<T>>()) && ...);
}

// std::is_copy_constructible, except that a container of move-only values does not pass.
template <class T>
constexpr bool IsCopyable() {
  if constexpr (!std::is_copy_constructible_v<T>) {
    return false;
  } else if constexpr (kIsContainer<T> && !std::is_trivially_copyable_v<T> &&
                       !kHas<SmartPointee, T>) {
    return AllCopyable(ElementTypes<T>());
  } else {
    return true;
  }
}

template <class T>
inline constexpr Ownership kCopyable = {sizeof(T), alignof(T), &Erased<T>::Move, &Erased<T>::Copy,
                                        &Erased<T>::Destroy};

template <class T>
constexpr const Ownership* OwnershipOf() {
  if constexpr (!std::is_move_constructible_v<T>) {
    return nullptr;
  } else if constexpr (IsCopyable<T>()) {
    return &kCopyable<T>;
  } else {
    return &kMovable<T>;
  }
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_BOXING_H_
