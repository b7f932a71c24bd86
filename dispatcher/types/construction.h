// Builds a container or a string from its parts. Only this last step needs the C++ type.
// values/value_builder.h prepares the parts, using type descriptors alone.

#ifndef KEYWAY_DISPATCHER_TYPES_CONSTRUCTION_H_
#define KEYWAY_DISPATCHER_TYPES_CONSTRUCTION_H_

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/types/movable.h"
#include "keyway/dispatcher/types/type_kind.h"

namespace keyway::internal {

template <class T>
using StaticExtent = decltype(std::size_t{T::extent});

template <class... T>
constexpr bool AnyIsReference(TypeList<T...> /*types*/) {
  return (std::is_reference_v<T> || ...);
}

// Whether a T refers to its parts, and does not hold them: a string_view, a span, a pointer, a
// reference_wrapper, or a tuple with a reference in it.
template <class T>
constexpr bool IsView() {
  if constexpr (kKind<T> == TypeKind::kString || kKind<T> == TypeKind::kRange) {
    return std::is_trivially_copyable_v<T> && !std::is_array_v<T> && !kHas<TupleSize, T> &&
           !kHas<PushBack, T>;
  } else {
    return kKind<T> == TypeKind::kReference || AnyIsReference(ElementTypes<T>()) ||
           (kKind<T> == TypeKind::kNullable && std::is_pointer_v<T>);
  }
}

template <class T>
constexpr bool LetsWrite();

template <class... T>
constexpr bool AnyLetsWrite(TypeList<T...> /*types*/) {
  return (LetsWrite<T>() || ...);
}

// Whether a kernel that is given a T can write to something of its caller's that the T refers to:
// through a pointer, a span or a reference that is not const, at any depth.
template <class T>
constexpr bool LetsWrite() {
  using Target = std::remove_pointer_t<std::remove_reference_t<T>>;
  if constexpr (std::is_reference_v<T> || std::is_const_v<T>) {
    return (std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>) ||
           LetsWrite<Bare<T>>();
  } else if constexpr (std::is_pointer_v<T> && kKind<T> == TypeKind::kScalar) {
    return !std::is_const_v<Target> && !std::is_function_v<Target> && !std::is_class_v<Target>;
  } else if constexpr (std::is_pointer_v<T> && kKind<T> == TypeKind::kNullable) {
    return LetsWrite<Target&>();
  } else if constexpr (kKind<T> == TypeKind::kRange && IsView<T>()) {
    return LetsWrite<RangeElement<T>>();
  } else if constexpr (kKind<T> == TypeKind::kReference) {
    return LetsWrite<typename T::type&>();
  } else {
    return AnyLetsWrite(ElementTypes<T>());
  }
}

template <class T, class... E>
constexpr bool CanAssembleFrom(TypeList<E...> /*elements*/) {
  if constexpr (kKind<T> == TypeKind::kString) {
    return std::is_pointer_v<T> || std::is_constructible_v<T, const char*, std::size_t>;
    // NOLINTNEXTLINE(bugprone-branch-clone): the second test is compiled only if this one fails.
  } else if constexpr (!kIsContainer<T> || !(IsTemplate<T>() || std::is_pointer_v<T>)) {
    return false;  // The user's own container may have other members than its elements.
  } else if constexpr (!(IsSureToMove<Bare<E>>() && ...)) {
    return false;
  } else if constexpr (kKind<T> == TypeKind::kRange && IsView<T>()) {
    return std::is_constructible_v<T, E*..., std::size_t>;
  } else if constexpr (kKind<T> == TypeKind::kRange) {
    return std::is_default_constructible_v<T> &&
           (kHas<PushBack, T> || (kHas<TupleSize, T> && (std::is_move_assignable_v<E> && ...)));
  } else if constexpr (kKind<T> == TypeKind::kTuple) {
    return std::is_constructible_v<T, E&&...>;
  } else {
    // A smart pointer is left out, since only its owner knows how its object must be allocated.
    return kKind<T> != TypeKind::kNullable || std::is_pointer_v<T> ||
           (IsNamed<T>("optional") && !AnyIsReference(typename TemplateArguments<T>::Types()));
  }
}

template <class T>
constexpr bool CanAssemble() {
  if constexpr (IsSureToMove<T>()) {
    return CanAssembleFrom<T>(ElementTypes<T>());
  } else {
    return false;
  }
}

template <class E>
E&& TakePart(void* part) {
  return static_cast<E&&>(*static_cast<Bare<E>*>(part));
}

template <class T, class E>
bool AssembleRange(void* to, void* const* parts, std::size_t count) {
  if constexpr (IsView<T>()) {
    if constexpr (kHas<StaticExtent, T>) {
      if (T::extent != ~std::size_t{0} && T::extent != count) return false;
    }
    ::new (to) T(count == 0 ? nullptr : static_cast<E*>(parts[0]), count);
  } else {
    T range = T();
    if constexpr (kHas<PushBack, T>) {
      for (std::size_t i = 0; i < count; ++i) range.push_back(TakePart<E>(parts[i]));
    } else {
      if (count != kTupleSize<T>) return false;
      for (E& element : range) element = TakePart<E>(*parts++);
    }
    Lifetime<T>::Move(to, __builtin_addressof(range));
  }
  return true;
}

template <class T, class... E, std::size_t... I>
bool AssembleFrom(void* to, [[maybe_unused]] void* const* parts, [[maybe_unused]] std::size_t count,
                  TypeList<E...> /*elements*/, std::index_sequence<I...> /*indices*/) {
  if constexpr (kKind<T> == TypeKind::kRange) {
    return AssembleRange<T, E...>(to, parts, count);
  } else if constexpr (kKind<T> == TypeKind::kTuple) {
    ::new (to) T(TakePart<E>(parts[I])...);
  } else if constexpr (kKind<T> == TypeKind::kVariant) {
    return ((count == I && ::new (to) T(std::in_place_index<I>, TakePart<E>(parts[0]))) || ...);
  } else if constexpr (kKind<T> == TypeKind::kReference) {
    ::new (to) T(*static_cast<E*>(parts[0])...);
  } else if constexpr (std::is_pointer_v<T>) {
    ::new (to) T(count == 0 && kKind<T> != TypeKind::kString ? nullptr : static_cast<T>(parts[0]));
  } else if constexpr (kKind<T> == TypeKind::kString) {
    ::new (to) T(static_cast<const char*>(parts[0]), count);
  } else {
    count == 0 ? ::new (to) T() : ::new (to) T(TakePart<E>(parts[0])...);
  }
  return true;
}

// Builds a T at `to` from the `count` objects that `parts` points to. Returns false if a T cannot
// have that many. A view refers to the parts, so those of a span must be contiguous; any other type
// moves from them.
//
// Two kinds read `count` differently. For a string, parts[0] is NUL-terminated text and `count` is
// its length. For a variant, parts[0] is the value and `count` is the index of its alternative.
template <class T>
bool Assemble(void* to, void* const* parts, std::size_t count) {
  constexpr auto kElements = ElementTypes<T>();
  return AssembleFrom<T>(to, parts, count, kElements, std::make_index_sequence<kElements.kSize>());
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_CONSTRUCTION_H_
