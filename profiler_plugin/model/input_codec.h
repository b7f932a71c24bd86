// An operator's inputs as a few bytes: written during the call, and read only when someone asks.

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

// Writes to the buffer that it is given, and moves to the heap if that is too small.
class InputEncoder final : public ArgWriter {
 public:
  InputEncoder(char* buffer, std::size_t size)
      : begin_(buffer), cursor_(buffer), end_(buffer + size) {}
  InputEncoder(const InputEncoder&) = delete;
  InputEncoder& operator=(const InputEncoder&) = delete;

  // Must follow each argument, so that whatever a Describe wrote stays one input.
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
  // Each is followed by its numbers, in base 128, and its text, after the length.
  enum class Code : char {
    kEndInput,
    kNothing,
    kBool,
    kInt,
    kUnsigned,
    kFloat,
    kString,
    kOpaque,
    kTensor,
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
  std::vector<char> spilled_;
};

// `bytes` must be what an InputEncoder wrote.
std::vector<Input> DecodeInputs(std::string_view bytes);

// The sizes or strides of inputs as nested lists, in PyTorch's form: "[[2, 3], [], [[4], [5]]]".
std::string FormatExtents(const std::vector<Input>& inputs,
                          std::vector<std::int64_t> Input::* extents);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_INPUT_CODEC_H_
