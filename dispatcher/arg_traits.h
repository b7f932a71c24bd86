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
  [[gnu::always_inline]] void Tensor(StringRef dtype, Extents sizes, Extents strides = {}) {
    const std::size_t count = sizes.size();
    if (__builtin_expect(digest_ == 0 || (strides.size() != count && strides.size() != 0), 0))
      return PassOn(dtype, sizes, strides);
    std::uint64_t digest = Mix(digest_, dtype, count);
    // Extents are small numbers, and few, so a plain polynomial keeps them apart.
    if (__builtin_expect(strides.size() == count, 1)) {
      for (std::size_t i = 0; i < count; ++i) digest = Next(Next(digest, sizes[i]), strides[i]);
    } else {
      for (std::size_t i = 0; i < count; ++i) digest = Next(digest, sizes[i]);
    }
    digest_ = digest;
  }

 protected:
  ArgWriter() = default;
  ~ArgWriter() = default;

  // For a writer that wants only a 64-bit digest of the values, to tell whether it has seen them
  // before. It starts from a `seed` that is not zero, and calls Mix for whatever it is given.
  // Tensor() mixes the usual tensors in by itself, which takes half as long as passing them on.
  explicit ArgWriter(std::uint64_t seed) : digest_(seed) {}
  std::uint64_t& digest() { return digest_; }
  [[gnu::always_inline]] static std::uint64_t Mix(std::uint64_t digest, std::uint64_t a,
                                                  std::uint64_t b) {
    const __uint128_t product = static_cast<__uint128_t>(a ^ digest) * (b ^ kOdd);
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }
  [[gnu::always_inline]] static std::uint64_t Mix(std::uint64_t digest, StringRef text,
                                                  std::uint64_t tag) {
    const std::size_t size = text.size();
    // The four bytes at `at`, or the last four if fewer are left.
    const auto four = [&](std::size_t at) {
      std::uint32_t bytes = 0;
      __builtin_memcpy(&bytes, text.data() + (at + 4 <= size ? at : size - 4), 4);
      return std::uint64_t{bytes};
    };
    tag += size << 24;
    if (size >= 4) {
      for (std::size_t at = 0; at < size; at += 8)
        digest = Mix(digest, four(at) | (four(at + 4) << 32), tag);
      return digest;
    }
    std::uint64_t bytes = 0;
    for (std::size_t at = 0; at < size; ++at)
      bytes = (bytes << 8) | static_cast<unsigned char>(text.data()[at]);
    return Mix(digest, bytes, tag);
  }

 private:
  static constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15U;

  [[gnu::always_inline]] static std::uint64_t Next(std::uint64_t digest, std::int64_t extent) {
    return (digest + static_cast<std::uint64_t>(extent)) * kOdd;
  }

  virtual void WriteTensor(StringRef dtype, const Extents& sizes, const Extents& strides) = 0;

  // Passes copies, so that the originals need not be in memory.
  [[gnu::always_inline]] void PassOn(StringRef dtype, Extents sizes, Extents strides) {
    WriteTensor(dtype, sizes, strides);
  }

  std::uint64_t digest_ = 0;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_ARG_TRAITS_H_
