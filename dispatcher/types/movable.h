// Which types keyway may move and copy, and the descriptor that does so.
//
// The standard traits cannot be trusted with this. They say that a class with a vector of
// unique_ptr can be copied, and the attempt is then a compile error in the user's program.

#ifndef KEYWAY_DISPATCHER_TYPES_MOVABLE_H_
#define KEYWAY_DISPATCHER_TYPES_MOVABLE_H_

#include <cstddef>
#include <new>
#include <type_traits>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/types/type_kind.h"

namespace keyway::internal {

template <class T>
using CopyableFlag = decltype(ArgTraits<T>::kCopyable);

template <class T, bool kTrustClasses>
constexpr bool IsCopyable();

template <bool kTrustClasses, class... T>
constexpr bool AllCopyable(TypeList<T...> /*types*/) {
  return ((std::is_reference_v<T> || IsCopyable<Bare<T>, kTrustClasses>()) && ...);
}

// Whether a T can be copied. ArgTraits<T>::kCopyable decides if it is given. Otherwise a class with
// ArgTraits counts as copyable only if copying it is trivial, unless `kTrustClasses` says to
// believe std::is_copy_constructible.
template <class T, bool kTrustClasses>
constexpr bool IsCopyable() {
  if constexpr (kHas<CopyableFlag, T>) {
    return ArgTraits<T>::kCopyable;
  } else if constexpr (!kIsComplete<T>) {
    return false;
  } else if constexpr (kKind<T> == TypeKind::kDeclared) {
    return std::is_copy_constructible_v<T> && (kTrustClasses || std::is_trivially_copyable_v<T>);
  } else if constexpr (kIsContainer<T> && !std::is_trivially_copyable_v<T> &&
                       !kHas<SmartPointee, T>) {
    return std::is_copy_constructible_v<T> && AllCopyable<kTrustClasses>(ElementTypes<T>());
  } else {
    return std::is_copy_constructible_v<T>;
  }
}

template <class T>
constexpr bool IsSureToMove();

template <class... T>
constexpr bool AllSureToMove(TypeList<T...> /*types*/) {
  return ((std::is_reference_v<T> || IsSureToMove<Bare<T>>()) && ...);
}

// IsSureToCopy and IsSureToMove are the cautious tests. They are for types that the program may
// only ever pass by reference, where instantiating a copy could break the build. A container that
// is not a template is the user's own class, and may have members besides its elements.
template <class T>
constexpr bool IsSureToCopy() {
  if constexpr (!kIsComplete<T>) {
    return false;
  } else if constexpr (kIsContainer<T> && !IsTemplate<T>()) {
    return std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T>;
  } else {
    return IsCopyable<T, false>();
  }
}
template <class T>
constexpr bool IsSureToMove() {
  if constexpr (IsSureToCopy<T>()) {
    return true;
  } else if constexpr (kHas<CopyableFlag, T> && kIsComplete<T>) {
    // The flag, true or false, is the class's consent. Without it even the destructor may fail to
    // compile, as an implicit one does in a class with a unique_ptr to an incomplete type.
    return std::is_nothrow_move_constructible_v<T>;
  } else if constexpr (kIsComplete<T> && kIsContainer<T> && IsTemplate<T>() && CarriesKeys<T>()) {
    return AllSureToMove(ElementTypes<T>()) && std::is_nothrow_move_constructible_v<T>;
  } else {
    return false;
  }
}

// How to allocate, move, copy and destroy a value without knowing its C++ type.
struct Ownership {
  std::size_t size;
  std::size_t alignment;
  void (*move)(void* to, void* from);
  void (*copy)(void* to, const void* from);  // Null if not known to be possible.
  void (*destroy)(void* value);
};

template <class T>
struct Lifetime {
  static void Copy(void* to, const void* from) { ::new (to) T(*static_cast<const T*>(from)); }
  static void Move(void* to, void* from) {
    if constexpr (std::is_move_constructible_v<T>) {
      ::new (to) T(static_cast<T&&>(*static_cast<T*>(from)));
    } else {
      Copy(to, from);
    }
  }
  static void Destroy(void* value) { static_cast<T*>(value)->~T(); }
};

template <class T, bool kCopyable>
constexpr Ownership MakeOwnership() {
  Ownership ownership{sizeof(T), alignof(T), &Lifetime<T>::Move, nullptr, &Lifetime<T>::Destroy};
  if constexpr (kCopyable) ownership.copy = &Lifetime<T>::Copy;
  return ownership;
}

template <class T, bool kCopyable = IsCopyable<T, false>()>
KEYWAY_INTERNAL_OWN_COPY inline constexpr Ownership kOwnership = MakeOwnership<T, kCopyable>();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_MOVABLE_H_
