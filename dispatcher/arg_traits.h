// How keyway learns about a framework's own types.

#ifndef KEYWAY_DISPATCHER_ARG_TRAITS_H_
#define KEYWAY_DISPATCHER_ARG_TRAITS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "keyway/dispatcher/string_ref.h"

namespace keyway {

// Specialise this for each class that an operator takes or returns, next to the class:
//
//   template <>
//   struct keyway::ArgTraits<Tensor> {
//     // Required. It is what errors, traces and probes call the type.
//     static constexpr const char* kName = "Tensor";
//     // If it carries keys. It runs on every call, so keep it to a load.
//     static keyway::KeySet Keys(const Tensor& t) { return t.keys; }
//     // If traces and profiles are to show more than the name. It runs only when they do.
//     static void Describe(const Tensor& t, keyway::ArgWriter& out) {
//       out.Tensor("float", t.sizes);
//     }
//     // Optional. If it is given, fallbacks and interpreters can keep and replace one without
//     // naming its type, and if it is true, copy one too. It must be false for a class that only
//     // seems copyable, as one with a vector of unique_ptr.
//     static constexpr bool kCopyable = true;
//   };
//
// Both functions may run on any thread that calls an operator. Scalars, enums, strings, pointers,
// optionals, variants, ranges and tuples need no specialisation, but one that is given wins. A
// `const char*` must be NUL-terminated or null, and a pointer to a class is to one object or null:
// pass a buffer as a span. `Enable` is for std::enable_if_t in a partial specialisation.
template <class T, class Enable = void>
struct ArgTraits {
  using Unspecialized = void;
};

// A tensor's sizes or strides: a borrowed view of any contiguous range of 32- or 64-bit integers.
class Extents {
 public:
  constexpr Extents() = default;
  template <class Int>
  constexpr Extents(const Int* data, std::size_t size)
      : data_(data), size_(size), wide_(sizeof(Int) == 8), signed_(std::is_signed_v<Int>) {
    static_assert(std::is_integral_v<Int> && (sizeof(Int) == 4 || sizeof(Int) == 8),
                  "keyway: sizes and strides must be 32- or 64-bit integers");
  }
  // NOLINTBEGIN(google-explicit-constructor)
  template <class Range, class = decltype(static_cast<const Range*>(nullptr)->data())>
  constexpr Extents(const Range& range) : Extents(range.data(), range.size()) {}
  template <class Int, std::size_t N>
  constexpr Extents(const Int (&array)[N]) : Extents(&array[0], N) {}
  // NOLINTEND(google-explicit-constructor)
  constexpr Extents(std::initializer_list<std::int64_t> list)
      : Extents(list.begin(), list.size()) {}

  constexpr std::size_t size() const { return size_; }
  std::int64_t operator[](std::size_t i) const {
    if (wide_) return Read<std::int64_t>(i);
    return signed_ ? Read<std::int32_t>(i) : std::int64_t{Read<std::uint32_t>(i)};
  }

 private:
  template <class Int>
  Int Read(std::size_t i) const {
    Int value = 0;
    __builtin_memcpy(&value, static_cast<const char*>(data_) + (i * sizeof(Int)), sizeof(Int));
    return value;
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  bool wide_ = true;
  bool signed_ = true;
};

// Receives the description of a value. ArgTraits::Describe writes one value to it, which may be a
// list; a plugin that wants descriptions implements it. What it is given is borrowed for the call.
class ArgWriter {
 public:
  virtual void None() = 0;
  virtual void Bool(bool value) = 0;
  virtual void Int(std::int64_t value) = 0;
  virtual void Unsigned(std::uint64_t value) = 0;
  virtual void Float(double value) = 0;
  virtual void String(StringRef value) = 0;
  // A value of which nothing is known but its type.
  virtual void Opaque(StringRef type_name) = 0;
  // The values in between are the list's elements.
  virtual void BeginList() = 0;
  virtual void EndList() = 0;

  // `strides` is empty if they are not known.
  void Tensor(StringRef dtype, Extents sizes, Extents strides = {}) {
    WriteTensor(dtype, sizes, strides);
  }

 protected:
  ~ArgWriter() = default;

 private:
  virtual void WriteTensor(StringRef dtype, const Extents& sizes, const Extents& strides) = 0;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_ARG_TRAITS_H_
