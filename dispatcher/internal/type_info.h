// Constant descriptors of types and signatures. With an address, a descriptor is the one boxed form
// of a value, which fallbacks, callbacks, the trace and boxed calls all read.
//
// Each shared library has its own descriptors. So they are compared by content, and never kept
// beyond the call or registration that brought them.

#ifndef KEYWAY_DISPATCHER_INTERNAL_TYPE_INFO_H_
#define KEYWAY_DISPATCHER_INTERNAL_TYPE_INFO_H_

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/internal/type_kind.h"
#include "keyway/dispatcher/internal/type_name.h"
#include "keyway/dispatcher/key_set.h"

namespace keyway::internal {

struct TypeInfo;

// Returns whether to go on to the next element.
using ElementVisitor = bool (*)(void* context, const void* element, const TypeInfo& type);

// How to read a value.
struct TypeInfo {
  const char* name;
  // Tells apart containers of one name, such as those with different allocators. Zero for a class
  // with ArgTraits, which may be incomplete.
  std::uint32_t size;
  TypeKind kind;
  KeySet (*keys)(const void* value);                    // Null if it cannot carry any.
  void (*describe)(const void* value, ArgWriter& out);  // Null for containers and opaque types.
  void (*walk)(const void* value, ElementVisitor visit, void* context);  // For containers.
};

// How to own a value. It is apart from TypeInfo because an argument taken by reference need not be
// movable, and the standard traits cannot always tell.
struct Ownership {
  std::size_t size;
  std::size_t alignment;
  void (*move)(void* to, void* from);
  void (*copy)(void* to, const void* from);  // Null if not known to be possible.
  void (*destroy)(void* value);
};

template <class T>
constexpr TypeInfo MakeTypeInfo();

template <class T>
inline constexpr TypeInfo kTypeInfo = MakeTypeInfo<T>();

// std::addressof, without <memory> and without const.
template <class T>
void* AddressOf(T& value) {
  return const_cast<Bare<T>*>(__builtin_addressof(value));
}

// The functions that the descriptors point to.
template <class T>
struct Erased {
  static const T& Get(const void* value) { return *static_cast<const T*>(value); }

  static KeySet Keys(const void* value) { return internal::KeysOf(Get(value)); }

  static void Describe(const void* address, ArgWriter& out) {
    const T& value = Get(address);
    if constexpr (kHas<DescribeCall, T>) {
      ArgTraits<T>::Describe(value, out);
    } else if constexpr (std::is_same_v<T, const char*>) {
      value == nullptr ? out.None() : out.String(value);
    } else if constexpr (kKind<T> == TypeKind::kString) {
      out.String(value);
    } else if constexpr (std::is_same_v<T, bool>) {
      out.Bool(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      out.Float(static_cast<double>(value));
    } else if constexpr (std::is_unsigned_v<T>) {
      out.Unsigned(static_cast<std::uint64_t>(value));
    } else {
      out.Int(static_cast<std::int64_t>(value));
    }
  }

  static void Walk(const void* value, ElementVisitor visit, void* context) {
    VisitElements(Get(value), [=](const auto& element) {
      return visit(context, AddressOf(element), kTypeInfo<Bare<decltype(element)>>);
    });
  }

  static void Move(void* to, void* from) { ::new (to) T(static_cast<T&&>(*static_cast<T*>(from))); }
  static void Copy(void* to, const void* from) { ::new (to) T(Get(from)); }
  static void Destroy(void* value) { static_cast<T*>(value)->~T(); }
};

template <class T>
constexpr TypeInfo MakeTypeInfo() {
  TypeInfo info{&kTypeName<T>.text[0], 0, kKind<T>, nullptr, nullptr, nullptr};
  if constexpr (kKind<T> != TypeKind::kDeclared) info.size = sizeof(T);
  if constexpr (CarriesKeys<T>()) info.keys = &Erased<T>::Keys;
  if constexpr (kIsContainer<T>) {
    info.walk = &Erased<T>::Walk;
  } else if constexpr (kHas<DescribeCall, T> || kKind<T> == TypeKind::kString ||
                       std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    info.describe = &Erased<T>::Describe;
  }
  return info;
}

template <class T>
using CopyableFlag = decltype(ArgTraits<T>::kCopyable);

template <class T, bool kTrustClasses>
constexpr bool IsCopyable();

template <bool kTrustClasses, class... T>
constexpr bool AllCopyable(TypeList<T...> /*types*/) {
  return ((std::is_reference_v<T> || IsCopyable<Bare<T>, kTrustClasses>()) && ...);
}

// std::is_copy_constructible is true of a container of move-only values, and of a class that holds
// one. So a class counts only if its ArgTraits say so or, with `kTrustClasses`, say nothing.
template <class T, bool kTrustClasses>
constexpr bool IsCopyable() {
  if constexpr (kHas<CopyableFlag, T>) {
    return ArgTraits<T>::kCopyable;
  } else if constexpr (kKind<T> == TypeKind::kDeclared) {
    return std::conjunction_v<std::bool_constant<kTrustClasses>, std::is_copy_constructible<T>>;
  } else if constexpr (!std::is_copy_constructible_v<T>) {
    return false;
  } else if constexpr (kIsContainer<T> && !std::is_trivially_copyable_v<T> &&
                       !kHas<SmartPointee, T>) {
    return AllCopyable<kTrustClasses>(ElementTypes<T>());
  } else {
    return true;
  }
}

template <class T, bool kCopyable>
constexpr Ownership MakeOwnership() {
  Ownership ownership{sizeof(T), alignof(T), &Erased<T>::Move, nullptr, &Erased<T>::Destroy};
  if constexpr (kCopyable) ownership.copy = &Erased<T>::Copy;
  return ownership;
}

template <class T, bool kCopyable = IsCopyable<T, false>()>
inline constexpr Ownership kOwnership = MakeOwnership<T, kCopyable>();

// How a parameter or a result is declared, and so what its receiver may do with the value.
enum class Passing : unsigned char {
  kCopy,   // By value, small and trivial: it travels in registers and the original stays whole.
  kValue,  // By value otherwise: it travels as an rvalue reference, and is consumed.
  kConstRef,
  kMutableRef,
  kRvalueRef,
};

template <class T>
constexpr Passing PassingOf() {
  if constexpr (std::is_reference_v<T>) {
    if (std::is_const_v<std::remove_reference_t<T>>) return Passing::kConstRef;
    return std::is_lvalue_reference_v<T> ? Passing::kMutableRef : Passing::kRvalueRef;
  } else {
    const bool trivial = std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T>;
    return trivial && sizeof(T) <= 2 * sizeof(void*) ? Passing::kCopy : Passing::kValue;
  }
}

// What a parameter declared as T travels as between the call site and the kernel.
template <class T>
using Passed = std::conditional_t<PassingOf<T>() == Passing::kCopy, T, T&&>;

struct Parameter {
  const TypeInfo* type;  // Null for a void result.
  Passing passing;
  const Ownership* ownership;  // Of an argument that is sure to be copyable.
};

struct Signature {
  const Parameter* parameters;
  std::size_t count;
  Parameter result;
  const Ownership* result_ownership;  // Null for void and for a reference.
};

template <class T>
constexpr Parameter MakeParameter() {
  Parameter parameter{&kTypeInfo<Bare<T>>, PassingOf<T>(), nullptr};
  // A container that is only borrowed is left out, to spare each call site compiling its copy.
  if constexpr (!std::is_reference_v<T> || !kIsContainer<Bare<T>>) {
    if constexpr (IsCopyable<Bare<T>, false>()) parameter.ownership = &kOwnership<Bare<T>>;
  }
  return parameter;
}

template <class... Args>
inline constexpr Parameter kParameters[sizeof...(Args) + 1] = {MakeParameter<Args>()...};

template <class R, class... Args>
constexpr Signature MakeSignature() {
  Signature signature{&kParameters<Args...>[0], sizeof...(Args), {}, nullptr};
  if constexpr (!std::is_void_v<R>) {
    signature.result = {&kTypeInfo<Bare<R>>, PassingOf<R>(), nullptr};
    if constexpr (!std::is_reference_v<R>) signature.result_ownership = &kOwnership<Bare<R>>;
  }
  return signature;
}

template <class R, class... Args>
inline constexpr Signature kSignature = MakeSignature<R, Args...>();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_TYPE_INFO_H_
