// A type's identity across shared libraries, which may come from different compilers. It is made at
// compile time, without RTTI, from hashes of the type's C++ name and of its layout.

#ifndef KEYWAY_DISPATCHER_TYPES_TYPE_ID_H_
#define KEYWAY_DISPATCHER_TYPES_TYPE_ID_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/types/type_name.h"

namespace keyway::internal {

struct TypeId {
  // A hash of the parts of the name that every compiler spells alike. Namespaces are left out,
  // since Clang omits inline ones.
  std::uint64_t portable_name;
  // A hash of the whole name as one compiler spells it. Compared only if `compiler` is equal.
  std::uint64_t full_name;
  // A hash of the size and alignment of the type and of its element types. Zero if any of them is
  // incomplete.
  std::uint64_t layout;
  int compiler;
};

constexpr bool IsSameType(const TypeId& a, const TypeId& b) {
  return a.portable_name == b.portable_name &&
         (a.full_name == b.full_name || a.compiler != b.compiler) &&
         (a.layout == b.layout || a.layout == 0 || b.layout == 0);
}

#if defined(__clang__)
#define KEYWAY_INTERNAL_COMPILER (-__clang_major__)
#else
#define KEYWAY_INTERNAL_COMPILER __GNUC__
#endif

// The parts of a function type, and the arguments of a template such as Array<float, 3>.
template <class T>
struct NameParts : TemplateArguments<T> {};
template <class R, class... Args>
struct NameParts<R(Args...)> : TemplateArguments<TypeList<R, Args...>> {};
template <class R, class... Args>
struct NameParts<R(Args...) noexcept> : TemplateArguments<TypeList<void, R, Args...>> {};

template <class T>
struct MixedArguments {
  static constexpr void Hash(NameWriter& /*out*/) {}
};

template <class T>
constexpr void HashName(NameWriter& out, bool in_full);

template <class... T>
constexpr void HashNames(NameWriter& out, [[maybe_unused]] bool in_full, TypeList<T...> /*types*/) {
  (HashName<T>(out, in_full), ...);
  out.Put(';');
}

template <template <class, auto, auto...> class Template, class T, auto kFirst, auto... kRest>
struct MixedArguments<Template<T, kFirst, kRest...>> {
  static constexpr void Hash(NameWriter& out) {
    HashName<T>(out, true);
    if constexpr (std::is_integral_v<decltype(kFirst)> || std::is_enum_v<decltype(kFirst)>) {
      out.PutNumber(static_cast<std::size_t>(kFirst));
    }
  }
};

// Hashes T's name. Template arguments are taken from the type itself, because compilers spell them
// differently. T need not be complete or have ArgTraits: it may be an allocator, or a tag that is
// never defined.
template <class T>
constexpr void HashName(NameWriter& out, bool in_full) {
  if constexpr (std::is_reference_v<T> || std::is_pointer_v<T> || std::is_const_v<T>) {
    out.Put(std::is_const_v<T> ? "const" : std::is_pointer_v<T> ? "*" : "&");
    using Inner = std::conditional_t<std::is_reference_v<T>, std::remove_reference_t<T>,
                                     std::remove_pointer_t<T>>;
    HashName<std::conditional_t<std::is_const_v<T>, std::remove_const_t<T>, Inner>>(out, in_full);
  } else if constexpr (std::is_array_v<T>) {
    out.PutNumber(std::extent_v<T>);
    HashName<std::remove_extent_t<T>>(out, in_full);
  } else if constexpr (std::is_arithmetic_v<T> || IsReal<T>()) {
    WriteName<T>(out);
  } else {
    if constexpr (!std::is_function_v<T>) out.Put(LastName(Spelling<T>()));
    if (in_full && !std::is_function_v<T>) out.PutQualified(Spelling<T>(), IsTemplate<T>());
    if (in_full) MixedArguments<T>::Hash(out);
#if defined(_LIBCPP_VERSION)
    if (IsStandard<T>() && !std::is_function_v<T>) out.Put("libc++");
#elif defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
    if (IsStandard<T>() && (IsNamed<T>("basic_string") || IsNamed<T>("list"))) out.Put("old ABI");
#endif
    HashNames(out, in_full, typename NameParts<T>::Types());
  }
}

template <class T, class... Elements>
constexpr TypeId MakeTypeId(TypeList<Elements...> elements);

template <class T>
inline constexpr TypeId kTypeId = MakeTypeId<T>(ElementTypes<T>());

template <class T, class... Elements>
constexpr TypeId MakeTypeId(TypeList<Elements...> /*elements*/) {
  NameWriter portable;
  NameWriter layout;
  if constexpr (kKind<T> == TypeKind::kDeclared) WriteName<T>(portable);
  if constexpr (kIsContainer<T> && IsTemplate<T>()) portable.PutNumericArguments(Spelling<T>());
  HashName<T>(portable, false);
  NameWriter full;
  HashName<T>(full, true);
  if constexpr (kIsComplete<T>) layout.PutNumber((sizeof(T) * 4096) + alignof(T));
  (portable.PutNumber(kTypeId<Bare<Elements>>.portable_name), ...);
  (full.PutNumber(kTypeId<Bare<Elements>>.full_name), ...);
  (layout.PutNumber(kTypeId<Bare<Elements>>.layout), ...);
  const bool is_complete = (kIsComplete<T> && ... && (kTypeId<Bare<Elements>>.layout != 0));
  return {portable.hash, full.hash, is_complete ? layout.hash | 1 : 0, KEYWAY_INTERNAL_COMPILER};
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_TYPE_ID_H_
