// Readable type names, made at compile time without RTTI: "Tensor", "int64_t",
// "std::vector<std::optional<Tensor>>". They are for people. type_id.h has a type's identity.

#ifndef KEYWAY_DISPATCHER_TYPES_TYPE_NAME_H_
#define KEYWAY_DISPATCHER_TYPES_TYPE_NAME_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/types/type_kind.h"

namespace keyway::internal {

// Measures and hashes a name, and also appends it to `out` if `writes` is set. Testing `out` for
// null would be simpler, but under UBSan, GCC cannot do that in a constant expression.
struct NameWriter {
  char* out = nullptr;
  bool writes = false;
  std::size_t size = 0;
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.

  constexpr void Put(char c) {
    if (writes) out[size] = c;
    ++size;
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }
  constexpr void Put(StringRef text) {
    for (std::size_t i = 0; i < text.size(); ++i) Put(text.data()[i]);
  }
  constexpr void PutNumber(std::size_t number) {
    if (number >= 10) PutNumber(number / 10);
    Put(static_cast<char>('0' + (number % 10)));
  }

  // Appends a qualified name, without the namespaces that differ between compilers and library
  // versions (anonymous ones, "__cxx11", Abseil's "lts_2026..."). If `stem` is set, the template
  // arguments are left out too.
  constexpr void PutQualified(StringRef name, bool stem) {
    const char* const end = name.data() + name.size();
    for (const char* part = name.data();;) {
      const char* stop = part;
      while (stop != end && *stop != ':' && *stop != '<') ++stop;
      if (stop == end || *stop == '<') {
        return Put({part, static_cast<std::size_t>((stem ? stop : end) - part)});
      }
      const bool hidden = *part == '{' || *part == '(' || (part[0] == '_' && part[1] == '_') ||
                          (part[0] == 'l' && part[1] == 't' && part[2] == 's' && part[3] == '_');
      if (!hidden) Put({part, static_cast<std::size_t>(stop + 2 - part)});
      part = stop + 2;
    }
  }

  // A template's numeric arguments, such as an array's length, but not a span's dynamic extent.
  constexpr void PutNumericArguments(StringRef name) {
    int depth = 0;
    for (const char* c = name.data(); c != name.data() + name.size(); ++c) {
      depth += static_cast<int>(*c == '<') - static_cast<int>(*c == '>');
      if (depth != 1 || *c != ',') continue;
      std::size_t digits = 0;
      while (c[2 + digits] >= '0' && c[2 + digits] <= '9') ++digits;
      if (digits > 0 && digits < 19) Put({c, digits + 2});
    }
  }
};

template <class T>
constexpr void WriteName(NameWriter& out);

template <class... T>
constexpr void WriteNames([[maybe_unused]] NameWriter& out, TypeList<T...> /*types*/) {
  [[maybe_unused]] int count = 0;
  ((out.Put(count++ == 0 ? "" : ", "), WriteName<T>(out)), ...);
}

template <class T>
using ElementType = typename T::element_type;  // Keeps the const in span<const T>.

template <class T>
constexpr void WriteName(NameWriter& out) {
  if constexpr (std::is_reference_v<T>) {
    WriteName<std::remove_reference_t<T>>(out);
    out.Put(std::is_lvalue_reference_v<T> ? "&" : "&&");
  } else if constexpr (std::is_const_v<T>) {
    out.Put("const ");
    WriteName<std::remove_const_t<T>>(out);
  } else if constexpr (std::is_void_v<T> || std::is_function_v<T>) {
    out.Put(Spelling<T>());
  } else if constexpr (!kHas<NoTraits, T>) {
    if constexpr (std::is_array_v<decltype(ArgTraits<T>::kName)>) {
      out.Put({&ArgTraits<T>::kName[0], sizeof(ArgTraits<T>::kName) - 1});
    } else {
      out.Put(ArgTraits<T>::kName);
    }
  } else if constexpr (std::is_pointer_v<T>) {
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (std::is_class_v<Pointee> && kKind<T> == TypeKind::kScalar) {
      out.PutQualified(Spelling<Pointee>(), false);
    } else {
      WriteName<Pointee>(out);
    }
    out.Put('*');
  } else if constexpr (std::is_array_v<T>) {
    WriteName<std::remove_extent_t<T>>(out);
    out.Put('[');
    out.PutNumber(std::extent_v<T>);
    out.Put(']');
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool> &&
                       !std::is_same_v<T, char>) {
    out.Put(std::is_signed_v<T> ? "int" : "uint");
    out.PutNumber(sizeof(T) * 8);
    out.Put("_t");
  } else if constexpr (kKind<T> == TypeKind::kString && IsTemplate<T>()) {
    if (IsStandard<T>()) {
      out.Put(kHas<AllocatorType, T> ? "std::string" : "std::string_view");
    } else {
      // Another library's string keeps its own name, since its layout may differ.
      out.PutQualified(Spelling<T>(), true);
    }
  } else if constexpr (kIsContainer<T> && IsTemplate<T>()) {
    out.PutQualified(Spelling<T>(), true);
    out.Put('<');
    if constexpr (kHas<ElementType, T>) {
      WriteName<ElementType<T>>(out);
    } else {
      WriteNames(out, ElementTypes<T>());
    }
    out.PutNumericArguments(Spelling<T>());
    out.Put('>');
  } else {
    out.PutQualified(Spelling<T>(), false);
  }
}

template <class T>
constexpr std::size_t NameLength() {
  NameWriter measure;
  WriteName<T>(measure);
  return measure.size;
}

template <class T>
struct TypeName {
  constexpr TypeName() {
    NameWriter out{&text[0], true};
    WriteName<T>(out);
  }
  char text[NameLength<T>() + 1] = {};
};

template <class T>
KEYWAY_INTERNAL_OWN_COPY inline constexpr TypeName<T> kTypeName;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_TYPE_NAME_H_
