// Sorts C++ types into the kinds that keyway understands, and finds the keys in a value of any of
// them. Types are recognised by their members and names, so that <vector>, <optional> and the like
// need not be included.

#ifndef KEYWAY_DISPATCHER_TYPES_TYPE_KIND_H_
#define KEYWAY_DISPATCHER_TYPES_TYPE_KIND_H_

#include <cstddef>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/string_ref.h"

// Each binary keeps its own descriptors. Otherwise the loader would give a plugin those of another
// binary's type with the same name, and hide that their layouts differ.
#define KEYWAY_INTERNAL_OWN_COPY __attribute__((visibility("hidden")))

namespace keyway::internal {

// Before GCC 12, std::tuple_size_v needs <tuple>, which is heavy.
template <class T>
inline constexpr std::size_t kTupleSize =
    std::tuple_size<T>::value;  // NOLINT(modernize-type-traits)

template <class T>
using Bare = std::remove_cv_t<std::remove_reference_t<T>>;

// Whether Probe<T> is well-formed.
template <template <class> class Probe, class T, class = void>
inline constexpr bool kHas = false;
template <template <class> class Probe, class T>
inline constexpr bool kHas<Probe, T, std::void_t<Probe<T>>> = true;

template <class T>
using NoTraits = typename ArgTraits<T>::Unspecialized;
template <class T>
using KeysCall = decltype(ArgTraits<T>::Keys(std::declval<T&>()));
template <class T>
using DescribeCall =
    decltype(ArgTraits<T>::Describe(std::declval<T&>(), std::declval<ArgWriter&>()));
template <class T>
using CharTraits = std::enable_if_t<std::is_same_v<typename T::traits_type::char_type, char>,
                                    decltype(std::declval<const T&>().data())>;
template <class T>
using OptionalValue = decltype(std::declval<const T&>().has_value(), *std::declval<const T&>());
template <class T>
using SmartPointee = decltype(std::declval<typename T::element_type*>(),
                              std::declval<const T&>().get() == nullptr, *std::declval<const T&>());
template <class T>
using RangeElement =
    decltype(void(std::declval<const T&>().end()), *std::declval<const T&>().begin());
template <class T>
using AllocatorType = typename T::allocator_type;
template <class T>
using PushBack = decltype(std::declval<T&>().push_back(std::declval<Bare<RangeElement<T>>>()));
template <class T>
using KeysMember = decltype(&ArgTraits<T>::Keys);
template <class T>
using TupleSize = decltype(std::tuple_size<T>::value);
template <class T>
using SizeOf = decltype(sizeof(T));
template <class T>
using ImaginaryPart =
    std::enable_if_t<std::is_floating_point_v<decltype(std::declval<const T&>().imag())>>;

template <class T>
inline constexpr bool kIsComplete = kHas<SizeOf, T>;

// The compiler's own spelling of T.
template <class T>
constexpr StringRef Spelling() {
  const char* const text = __PRETTY_FUNCTION__;  // Ends in "T = <the type>]".
  std::size_t start = 0;
  while (text[start] != '=') ++start;
  return {text + start + 2, sizeof(__PRETTY_FUNCTION__) - start - 4};
}

template <class T>
constexpr bool IsTemplate() {
  return Spelling<T>().data()[Spelling<T>().size() - 1] == '>';
}

// The last name in a spelling, without its template arguments: "vector" for "std::vector<int>".
constexpr StringRef LastName(StringRef spelling) {
  const char* const first = spelling.data();
  const char* end = first + spelling.size();
  for (int depth = 0; end != first && (depth > 0 || end[-1] == '>'); --end) {
    depth += static_cast<int>(end[-1] == '>') - static_cast<int>(end[-1] == '<');
  }
  const char* start = end;
  while (start != first && start[-1] != ':' && start[-1] != ' ') --start;
  return {start, end != first && end[-1] == ')' ? 0 : static_cast<std::size_t>(end - start)};
}

constexpr bool StartsWith(StringRef text, StringRef prefix) {
  for (std::size_t i = 0; i < prefix.size(); ++i) {
    if (i == text.size() || text.data()[i] != prefix.data()[i]) return false;
  }
  return true;
}

template <class T>
constexpr bool IsNamed(StringRef name) {
  const StringRef last = LastName(Spelling<T>());
  return last.size() == name.size() && StartsWith(last, name);
}

template <class T>
constexpr bool IsStandard() {
  return StartsWith(Spelling<T>(), "std::");
}

// The standard traits do not know the 16-bit types, and not every compiler can name them.
template <class T>
constexpr bool IsReal() {
  if constexpr (std::is_class_v<T> || std::is_scalar_v<T>) {
    return std::is_floating_point_v<T>;
  } else {
    return IsNamed<T>("_Float16") || IsNamed<T>("__fp16");
  }
}

enum class TypeKind : unsigned char {
  kUnknown,
  kDeclared,  // Has ArgTraits.
  kScalar,    // A number, an enum, or an address that is never followed.
  kFunction,  // A std::function.
  kString,
  // The containers.
  kNullable,   // An optional, a smart pointer, or a pointer to a class.
  kReference,  // A std::reference_wrapper.
  kVariant,
  kRange,
  kTuple,
};

// Whether a T* is an opaque handle of a C library, such as cudaStream_t. A pointer to an incomplete
// const type does not count, since it more likely points to a tensor whose header was not included.
template <class T>
constexpr bool IsOpaque() {
  if constexpr (std::is_const_v<T> || !kHas<NoTraits, T>) {
    return false;
  } else {
    return !kIsComplete<T>;
  }
}

template <class T>
constexpr bool CarriesKeys();

// A class with begin() and end() may be a tensor whose ArgTraits were not included. So it counts as
// a range only if its elements carry keys, or if it is plainly a container or a view.
template <class T>
constexpr bool IsRange() {
  if constexpr (!kHas<RangeElement, T>) {
    return std::is_array_v<T>;
  } else if constexpr (std::is_same_v<Bare<RangeElement<T>>, T>) {
    // A path or a JSON value has elements of its own type, so walking it would never end.
    return false;
  } else if constexpr (kHas<AllocatorType, T> || kHas<PushBack, T> || kHas<TupleSize, T> ||
                       (IsTemplate<T>() && std::is_trivially_copyable_v<T>)) {
    return true;
  } else {
    return CarriesKeys<Bare<RangeElement<T>>>();
  }
}

template <class T>
constexpr TypeKind KindOf() {
  if constexpr (!kHas<NoTraits, T>) {
    return TypeKind::kDeclared;
  } else if constexpr (std::is_same_v<T, const char*> || kHas<CharTraits, T>) {
    return TypeKind::kString;
  } else if constexpr (std::is_pointer_v<T>) {
    if constexpr (std::is_class_v<std::remove_pointer_t<T>>) {
      if (!IsOpaque<std::remove_pointer_t<T>>()) return TypeKind::kNullable;
    }
    return TypeKind::kScalar;
  } else if constexpr (std::is_scalar_v<T> || IsReal<T>() || std::is_same_v<T, KeySet> ||
                       (kHas<ImaginaryPart, T> && IsNamed<T>("complex"))) {
    return TypeKind::kScalar;
  } else if constexpr (kHas<OptionalValue, T> || kHas<SmartPointee, T>) {
    return TypeKind::kNullable;
  } else if constexpr (IsRange<T>()) {
    return TypeKind::kRange;
  } else if constexpr (kHas<TupleSize, T>) {
    return TypeKind::kTuple;
  } else {
    if (!IsStandard<T>()) return TypeKind::kUnknown;
    if (IsNamed<T>("variant")) return TypeKind::kVariant;
    if (IsNamed<T>("reference_wrapper")) return TypeKind::kReference;
    if (IsNamed<T>("function")) return TypeKind::kFunction;
    return IsNamed<T>("monostate") ? TypeKind::kScalar : TypeKind::kUnknown;
  }
}

template <class T>
struct CheckedKind {
  static constexpr TypeKind kValue = KindOf<T>();
  static_assert(kValue != TypeKind::kUnknown,
                "keyway: this class needs a keyway::ArgTraits specialisation; write one, or "
                "include the header that has it");
};

template <class T>
inline constexpr TypeKind kKind = CheckedKind<T>::kValue;

template <class T>
inline constexpr bool kIsContainer = kKind<T> >= TypeKind::kNullable;

template <class... T>
struct TypeList {
  static constexpr std::size_t kSize = sizeof...(T);
};

// The arguments of a template that takes only types. For any other type the list is empty.
template <class T>
struct TemplateArguments {
  using Types = TypeList<>;
};
template <template <class...> class Template, class... T>
struct TemplateArguments<Template<T...>> {
  using Types = TypeList<T...>;
};

template <class T, std::size_t... I>
TypeList<std::tuple_element_t<I, T>...> TupleElements(std::index_sequence<I...>);

// The types that a value of type T may hold.
template <class T>
constexpr auto ElementTypes() {
  if constexpr (!kIsContainer<T>) {
    return TypeList<>();
  } else if constexpr (kKind<T> == TypeKind::kVariant || kKind<T> == TypeKind::kReference) {
    return typename TemplateArguments<T>::Types();
  } else if constexpr (kKind<T> == TypeKind::kTuple) {
    return decltype(TupleElements<T>(std::make_index_sequence<kTupleSize<T>>()))();
  } else if constexpr (kKind<T> == TypeKind::kRange && !std::is_array_v<T>) {
    return TypeList<Bare<RangeElement<T>>>();
  } else {
    return TypeList<Bare<decltype(*std::declval<const T&>())>>();
  }
}

// These let get<I>(tuple) parse in C++17, so that argument-dependent lookup can find the real one.
template <std::size_t I>
void get();  // NOLINT(readability-identifier-naming)
template <std::size_t I>
void get_if();  // NOLINT(readability-identifier-naming)

template <class T, class Visitor, std::size_t... I>
void VisitVariant(const T& variant, Visitor visit, std::index_sequence<I...> /*indices*/) {
  static_cast<void>(((variant.index() == I && visit(*get_if<I>(&variant))) || ...));
}

template <class T, class Visitor, std::size_t... I>
void VisitTuple([[maybe_unused]] const T& tuple, [[maybe_unused]] Visitor visit,
                std::index_sequence<I...> /*indices*/) {
  static_cast<void>((visit(get<I>(tuple)) && ...));
}

// Calls `visit` on each element of a container until it returns false.
template <class T, class Visitor>
void VisitElements(const T& container, Visitor visit) {
  if constexpr (kKind<T> == TypeKind::kTuple) {
    VisitTuple(container, visit, std::make_index_sequence<kTupleSize<T>>());
  } else if constexpr (kKind<T> == TypeKind::kVariant) {
    VisitVariant(container, visit, std::make_index_sequence<ElementTypes<T>().kSize>());
  } else if constexpr (kKind<T> == TypeKind::kReference) {
    visit(container.get());
  } else if constexpr (kKind<T> == TypeKind::kRange) {
    for (const auto& element : container) {
      if (!visit(element)) return;
    }
  } else if constexpr (kHas<OptionalValue, T>) {
    if (container.has_value()) visit(*container);
  } else {
    if (container) visit(*container);
  }
}

template <class... T>
constexpr bool AnyCarriesKeys(TypeList<T...> /*types*/) {
  return (CarriesKeys<Bare<T>>() || ...);
}

template <class T>
constexpr bool CarriesKeys() {
  if constexpr (kIsContainer<T>) {
    return AnyCarriesKeys(ElementTypes<T>());
  } else {
    static_assert(kHas<KeysCall, T> || !kHas<KeysMember, T>,
                  "keyway: ArgTraits<T>::Keys must be static, and take a const T&");
    return kHas<KeysCall, T>;
  }
}

// The keys in a value, at any depth. A container that cannot hold any is not walked.
template <class T>
KeySet KeysOf([[maybe_unused]] const T& value) {
  if constexpr (!CarriesKeys<T>()) {
    return {};
  } else if constexpr (kIsContainer<T>) {
    KeySet keys;
    VisitElements(value, [&keys](const auto& element) {
      keys |= internal::KeysOf(element);
      return true;
    });
    return keys;
  } else {
    return ArgTraits<T>::Keys(value);
  }
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_TYPE_KIND_H_
