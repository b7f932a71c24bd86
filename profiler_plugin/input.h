#ifndef KEYWAY_PROFILER_PLUGIN_INPUT_H_
#define KEYWAY_PROFILER_PLUGIN_INPUT_H_

#include <cstdint>
#include <string>
#include <vector>

namespace keyway::profiler {

// What was recorded of one argument. A plain value, which keeps nothing of the argument alive.
struct Input {
  enum class Kind : unsigned char { kNone, kScalar, kString, kTensor, kList, kOpaque };

  Kind kind = Kind::kNone;

  // A tensor's dtype, or an opaque value's type. Otherwise PyTorch's words: "Scalar", "ScalarList",
  // "TensorList", "GenericList", "String", or "" for none.
  std::string dtype;

  // A tensor's sizes and strides. The strides are empty if the tensor's ArgTraits gave none.
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;

  // A scalar, a string or a list of scalars as text: "0.5", "True", "[1, 2]". A string of more than
  // 256 bytes is cut to that size, and ends in "...".
  std::string text;
  // A scalar as a number.
  double number = 0;

  // A list's elements.
  std::vector<Input> elements;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_INPUT_H_
