#include "keyway/profiler_plugin/model/input_codec.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/casts.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/support/fixed_text.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::size_t kMaxVarintSize = 10;
constexpr std::size_t kMaxText = 256;

char* PutNumber(char* out, std::uint64_t value) {
  for (; __builtin_expect(value >= 0x80, 0); value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out = static_cast<char>(value);
  return out + 1;
}

[[gnu::cold, gnu::noinline]] char* PutCutText(char* out, std::string_view text) {
  constexpr std::string_view kMark = support::FixedText::kEllipsis;
  text = support::StartOf(text, kMaxText - kMark.size());
  out = std::copy(text.begin(), text.end(), PutNumber(out, text.size() + kMark.size()));
  return std::copy(kMark.begin(), kMark.end(), out);
}

[[gnu::always_inline]] inline char* PutText(char* out, StringRef text) {
  const std::size_t size = text.size();
  if (size > kMaxText) return PutCutText(out, {text.data(), size});
  out = PutNumber(out, size);
  // Nearly every dtype's name has 4 to 8 bytes. Two overlapping copies of fixed size handle those
  // without a call to memcpy.
  if (size >= 4 && size <= 8) {
    std::memcpy(out, text.data(), 4);
    std::memcpy(out + size - 4, text.data() + size - 4, 4);
    return out + size;
  }
  return std::copy_n(text.data(), size, out);
}

std::size_t RoomFor(StringRef text) { return kMaxVarintSize + std::min(text.size(), kMaxText); }

[[gnu::always_inline]] inline char* PutExtents(char* out, Extents extents) {
  out = PutNumber(out, extents.size());
  for (std::size_t i = 0; i < extents.size(); ++i) out = PutNumber(out, extents[i]);
  return out;
}

bool HasTensor(const Input& input) {
  return input.kind == Input::Kind::kTensor ||
         std::any_of(input.elements.begin(), input.elements.end(), HasTensor);
}

Input ListOf(std::vector<Input> elements) {
  Input list;
  list.kind = Input::Kind::kList;
  list.elements = std::move(elements);
  const auto is_scalar = [](const Input& input) { return input.kind == Input::Kind::kScalar; };
  // A truncated list ends in Opaque("..."), which does not count when choosing the list's dtype.
  const auto scalars_end =
      list.elements.end() - (!list.elements.empty() && list.elements.back().dtype == "..." ? 1 : 0);
  if (std::all_of(list.elements.begin(), scalars_end, is_scalar)) {
    list.dtype = "ScalarList";
    const auto text = [](std::string* out, const Input& input) {
      *out += input.text.empty() ? input.dtype : input.text;
    };
    list.text = absl::StrCat("[", absl::StrJoin(list.elements, ", ", text), "]");
  } else {
    list.dtype = HasTensor(list) ? "TensorList" : "GenericList";
  }
  return list;
}

}  // namespace

[[gnu::noinline]] void InputEncoder::Grow(std::size_t size) {
  const std::size_t used = bytes().size();
  if (spilled_.empty()) spilled_.assign(begin_, cursor_);
  spilled_.resize(2 * (used + size));
  begin_ = spilled_.data();
  cursor_ = begin_ + used;
  end_ = begin_ + spilled_.size();
}

void InputEncoder::None() { cursor_ = Begin(Code::kNothing, 0); }
void InputEncoder::BeginList() { cursor_ = Begin(Code::kBeginList, 0); }
void InputEncoder::EndList() { cursor_ = Begin(Code::kEndList, 0); }
void InputEncoder::Bool(bool value) { cursor_ = PutNumber(Begin(Code::kBool, 1), value ? 1 : 0); }
void InputEncoder::Int(std::int64_t value) {
  cursor_ = PutNumber(Begin(Code::kInt, kMaxVarintSize), value);
}
void InputEncoder::Unsigned(std::uint64_t value) {
  cursor_ = PutNumber(Begin(Code::kUnsigned, kMaxVarintSize), value);
}
void InputEncoder::Float(double value) {
  cursor_ = PutNumber(Begin(Code::kFloat, kMaxVarintSize), absl::bit_cast<std::uint64_t>(value));
}
void InputEncoder::String(StringRef value) {
  cursor_ = PutText(Begin(Code::kString, RoomFor(value)), value);
}
void InputEncoder::Opaque(StringRef type_name) {
  cursor_ = PutText(Begin(Code::kOpaque, RoomFor(type_name)), type_name);
}

void InputEncoder::WriteTensor(StringRef dtype, const Extents& sizes, const Extents& strides) {
  const std::size_t room = RoomFor(dtype) + (kMaxVarintSize * (2 + sizes.size() + strides.size()));
  cursor_ = PutExtents(PutExtents(PutText(Begin(Code::kTensor, room), dtype), sizes), strides);
}

class InputDecoder {
 public:
  explicit InputDecoder(std::string_view bytes) : rest_(bytes) {}

  std::vector<Input> Decode() {
    std::vector<Input> inputs;
    while (!rest_.empty()) {
      std::vector<Input> values = Values(0);
      rest_.remove_prefix(1);  // Skip the kEndInput.
      if (values.empty()) values.emplace_back();
      inputs.push_back(values.size() == 1 ? std::move(values[0]) : ListOf(std::move(values)));
    }
    return inputs;
  }

 private:
  using Code = InputEncoder::Code;
  static constexpr int kMaxDepth = 64;

  // Reads values up to the end of the current list. It also stops at kEndInput, without consuming
  // it, which ends the top level and any list that a Describe left open.
  std::vector<Input> Values(int depth) {
    std::vector<Input> values;
    while (static_cast<Code>(rest_[0]) != Code::kEndInput) {
      const auto code = static_cast<Code>(Take(1)[0]);
      if (code == Code::kEndList) {
        if (depth > 0) break;
      } else if (code != Code::kBeginList) {
        values.push_back(Value(code));
      } else if (depth < kMaxDepth) {
        values.push_back(ListOf(Values(depth + 1)));
      }
    }
    return values;
  }

  Input Value(Code code) {
    Input input;
    if (code == Code::kString) {
      input.kind = Input::Kind::kString;
      input.dtype = "String";
      input.text = Take(Number());
    } else if (code == Code::kOpaque) {
      input.kind = Input::Kind::kOpaque;
      input.dtype = Take(Number());
    } else if (code == Code::kTensor) {
      input.kind = Input::Kind::kTensor;
      input.dtype = Take(Number());
      input.sizes = Numbers();
      input.strides = Numbers();
    } else if (code != Code::kNothing) {
      input.kind = Input::Kind::kScalar;
      input.dtype = "Scalar";
      SetScalar(code, Number(), input);
    }
    return input;
  }

  static void SetScalar(Code code, std::uint64_t bits, Input& input) {
    if (code == Code::kFloat) {
      input.number = absl::bit_cast<double>(bits);
      input.text = support::FormatDouble(input.number);
    } else if (code == Code::kInt) {
      input.number = static_cast<double>(static_cast<std::int64_t>(bits));
      input.text = absl::StrCat(static_cast<std::int64_t>(bits));
    } else {
      input.number = static_cast<double>(bits);
      input.text = absl::StrCat(bits);
      if (code == Code::kBool) input.text = bits != 0 ? "True" : "False";
    }
  }

  std::string_view Take(std::size_t size) {
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::uint64_t Number() {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<unsigned char>(Take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  std::vector<std::int64_t> Numbers() {
    std::vector<std::int64_t> numbers(Number());
    for (std::int64_t& number : numbers) number = static_cast<std::int64_t>(Number());
    return numbers;
  }

  std::string_view rest_;
};

std::vector<Input> DecodeInputs(std::string_view bytes) { return InputDecoder(bytes).Decode(); }

std::string FormatExtents(const std::vector<Input>& inputs,
                          std::vector<std::int64_t> Input::* extents) {
  const auto format = [extents](std::string* out, const Input& input) {
    *out += input.dtype == "TensorList"
                ? FormatExtents(input.elements, extents)
                : absl::StrCat("[", absl::StrJoin(input.*extents, ", "), "]");
  };
  return absl::StrCat("[", absl::StrJoin(inputs, ", ", format), "]");
}

}  // namespace keyway::profiler::internal
