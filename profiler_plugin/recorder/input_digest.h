#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_INPUT_DIGEST_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_INPUT_DIGEST_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/base/casts.h"
#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway::profiler::internal {

// A 64-bit hash of an operator's inputs. The recorder takes inputs with equal digests to be equal,
// which spares it encoding them again. Each call compares one pair, with a chance of 2^-64 of
// error.
class InputDigest final : public ArgWriter {
 public:
  InputDigest() : ArgWriter(0x243F6A8885A308D3U) {}

  // Must be called after each argument, whose Describe may write any number of values.
  void EndInput() { digest() += 0x5BD1E995; }
  using ArgWriter::digest;

  void None() override { Add(0U, kNothing); }
  void Bool(bool value) override { Add(value ? 1 : 0, kBool); }
  void Int(std::int64_t value) override { Add(value, kInt); }
  void Unsigned(std::uint64_t value) override { Add(value, kUnsigned); }
  void Float(double value) override { Add(absl::bit_cast<std::uint64_t>(value), kFloat); }
  void String(StringRef value) override { Add(Head(value), kString); }
  void Opaque(StringRef type_name) override { Add(Head(type_name), kOpaque); }
  void BeginList() override { Add(0U, kBeginList); }
  void EndList() override { Add(0U, kEndList); }

 private:
  // Tensor() mixes counts and strides in the same place, so these are larger than any of those.
  enum Tag : std::uint64_t {
    kNothing = std::uint64_t{1} << 62,
    kBool,
    kInt,
    kUnsigned,
    kFloat,
    kString,
    kOpaque,
    kBeginList,
    kEndList,
    kSize,
    kStride,
  };

  template <class Value>
  void Add(Value value, Tag tag) {
    digest() = Mix(digest(), value, tag);
  }

  // More of a text than InputEncoder keeps.
  static StringRef Head(StringRef text) {
    return {text.data(), std::min<std::size_t>(text.size(), 512)};
  }

  void WriteTensor(StringRef dtype, const Extents& sizes, const Extents& strides) override {
    Add(dtype, kSize);
    for (std::size_t i = 0; i < sizes.size(); ++i) Add(sizes[i], kSize);
    for (std::size_t i = 0; i < strides.size(); ++i) Add(strides[i], kStride);
  }
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_INPUT_DIGEST_H_
