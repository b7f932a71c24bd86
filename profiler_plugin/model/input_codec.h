// A compact encoding of an operator's inputs. They are encoded during the call, and decoded into
// Inputs only when they are asked for.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_INPUT_CODEC_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_INPUT_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/input.h"

namespace keyway::profiler::internal {

// Encodes into the caller's buffer, and switches to heap memory if the buffer is too small.
class InputEncoder final : public ArgWriter {
 public:
  InputEncoder(char* buffer, std::size_t size)
      : begin_(buffer), cursor_(buffer), end_(buffer + size) {}
  InputEncoder(const InputEncoder&) = delete;
  InputEncoder& operator=(const InputEncoder&) = delete;

  // Must be called after each argument. An argument's Describe may write any number of values, and
  // this marker groups them into one Input.
  void EndInput() { cursor_ = Begin(Code::kEndInput, 0); }

  std::string_view bytes() const { return {begin_, static_cast<std::size_t>(cursor_ - begin_)}; }

  void None() override;
  void Bool(bool value) override;
  void Int(std::int64_t value) override;
  void Unsigned(std::uint64_t value) override;
  void Float(double value) override;
  void String(StringRef value) override;
  void Opaque(StringRef type_name) override;
  void BeginList() override;
  void EndList() override;

 private:
  // Each value is a one-byte code followed by its data. A number is a base-128 varint. A text or an
  // array is its length followed by its elements.
  enum class Code : char {
    kEndInput,
    kNothing,
    kBool,      // Followed by 0 or 1.
    kInt,       // Followed by the number, cast to unsigned.
    kUnsigned,  // Followed by the number.
    kFloat,     // Followed by the bits of the double, as a number.
    kString,    // Followed by the text.
    kOpaque,    // Followed by the type's name.
    kTensor,    // Followed by the dtype's name, the sizes and the strides.
    kBeginList,
    kEndList,
  };

  friend class InputDecoder;

  void WriteTensor(StringRef dtype, const Extents& sizes, const Extents& strides) override;
  // Writes `code`, and returns where up to `size` more bytes may follow it.
  char* Begin(Code code, std::size_t size) {
    if (static_cast<std::size_t>(end_ - cursor_) <= size) Grow(size + 1);
    char* const out = cursor_;
    *out = static_cast<char>(code);
    return out + 1;
  }
  void Grow(std::size_t size);

  char* begin_;
  char* cursor_;
  char* end_;
  std::vector<char> spilled_;  // Empty until the caller's buffer overflows.
};

// `bytes` must be what an InputEncoder wrote.
std::vector<Input> DecodeInputs(std::string_view bytes);

// The sizes or strides of inputs as nested lists, in PyTorch's form: "[[2, 3], [], [[4], [5]]]".
std::string FormatExtents(const std::vector<Input>& inputs,
                          std::vector<std::int64_t> Input::* extents);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_INPUT_CODEC_H_
