// Constant descriptors of types and signatures. A boxed value is an address together with a
// descriptor. Fallbacks, callbacks, the trace and boxed calls all read values in that one form.
//
// Each shared library has its own descriptors. So they are compared by content, and never kept
// beyond the call or registration that brought them.

#ifndef KEYWAY_DISPATCHER_TYPES_TYPE_INFO_H_
#define KEYWAY_DISPATCHER_TYPES_TYPE_INFO_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/types/construction.h"
#include "keyway/dispatcher/types/movable.h"
#include "keyway/dispatcher/types/type_id.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/types/type_name.h"

namespace keyway::internal {

struct TypeInfo;

// Returns whether to go on to the next element.
using ElementVisitor = bool (*)(void* context, const void* element, const TypeInfo& type);

// What sort of number a type is. An enum has the kind of its underlying type.
enum class NumberKind : unsigned char { kNone, kBool, kSigned, kUnsigned, kFloat };

// How to read a value, and to build another.
struct TypeInfo {
  TypeId id;
  const char* name;
  std::uint32_t size;  // Zero if the type is incomplete.
  TypeKind kind;
  NumberKind number;
  bool is_view;                                         // See IsView.
  bool lets_write;                                      // See LetsWrite.
  KeySet (*keys)(const void* value);                    // Null if the type cannot carry keys.
  void (*describe)(const void* value, ArgWriter& out);  // Null for containers and opaque types.
  void (*walk)(const void* value, ElementVisitor visit, void* context);  // For containers.
  const TypeInfo* const* elements;  // The element types, ended by a null.
  const Ownership* ownership;       // Null unless IsSureToMove.
  // For a container, see Assemble. A real number is built from one double. May be null.
  bool (*assemble)(void* to, void* const* parts, std::size_t count);
};

template <class T>
constexpr TypeInfo MakeTypeInfo();

template <class T>
KEYWAY_INTERNAL_OWN_COPY inline constexpr TypeInfo kTypeInfo = MakeTypeInfo<T>();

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
    } else if constexpr (kHas<ImaginaryPart, T>) {
      out.BeginList();
      out.Float(static_cast<double>(value.real()));
      out.Float(static_cast<double>(value.imag()));
      out.EndList();
    } else if constexpr (std::is_same_v<T, bool>) {
      out.Bool(value);
    } else if constexpr (IsReal<T>()) {
      out.Float(static_cast<double>(value));
    } else if constexpr (std::is_unsigned_v<T>) {
      out.Unsigned(static_cast<std::uint64_t>(value));
    } else {
      out.Int(static_cast<std::int64_t>(value));
    }
  }

  static bool FromDouble(void* to, void* const* parts, std::size_t /*count*/) {
    ::new (to) T(static_cast<T>(*static_cast<const double*>(parts[0])));
    return true;
  }

  static void Walk(const void* value, ElementVisitor visit, void* context) {
    VisitElements(Get(value), [=](const auto& element) {
      return visit(context, AddressOf(element), kTypeInfo<Bare<decltype(element)>>);
    });
  }
};

template <class... T>
KEYWAY_INTERNAL_OWN_COPY inline constexpr const TypeInfo* kTypeInfos[] = {&kTypeInfo<Bare<T>>...,
                                                                          nullptr};

template <class... T>
constexpr const TypeInfo* const* InfosOf(TypeList<T...> /*types*/) {
  return &kTypeInfos<T...>[0];
}

template <class T>
constexpr NumberKind NumberKindOf() {
  if constexpr (std::is_enum_v<T>) {
    return NumberKindOf<std::underlying_type_t<T>>();
  } else {
    if (std::is_same_v<T, bool>) return NumberKind::kBool;
    if (IsReal<T>()) return NumberKind::kFloat;
    if (!std::is_integral_v<T>) return NumberKind::kNone;
    return std::is_signed_v<T> ? NumberKind::kSigned : NumberKind::kUnsigned;
  }
}

template <class T>
constexpr TypeInfo MakeTypeInfo() {
  TypeInfo info{};
  info.id = kTypeId<T>;
  info.name = &kTypeName<T>.text[0];
  info.kind = kKind<T>;
  info.number = NumberKindOf<T>();
  info.is_view = IsView<T>();
  info.lets_write = LetsWrite<T>();
  info.elements = InfosOf(ElementTypes<T>());
  if constexpr (kIsComplete<T>) info.size = sizeof(T);
  if constexpr (CarriesKeys<T>()) info.keys = &Erased<T>::Keys;
  if constexpr (IsSureToMove<T>()) info.ownership = &kOwnership<T, IsSureToCopy<T>()>;
  if constexpr (CanAssemble<T>()) info.assemble = &Assemble<T>;
  if constexpr (IsReal<T>()) info.assemble = &Erased<T>::FromDouble;
  if constexpr (kIsContainer<T>) {
    info.walk = &Erased<T>::Walk;
  } else if constexpr (kHas<DescribeCall, T> || kKind<T> == TypeKind::kString ||
                       NumberKindOf<T>() != NumberKind::kNone ||
                       (kKind<T> == TypeKind::kScalar && kHas<ImaginaryPart, T>)) {
    info.describe = &Erased<T>::Describe;
  }
  return info;
}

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
  const Ownership* ownership;  // Null unless the argument is known to be copyable.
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
  if constexpr (IsSureToCopy<Bare<T>>()) parameter.ownership = &kOwnership<Bare<T>, true>;
  return parameter;
}

template <class... Args>
KEYWAY_INTERNAL_OWN_COPY inline constexpr Parameter kParameters[sizeof...(Args) + 1] = {
    MakeParameter<Args>()...};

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
KEYWAY_INTERNAL_OWN_COPY inline constexpr Signature kSignature = MakeSignature<R, Args...>();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_TYPE_INFO_H_
