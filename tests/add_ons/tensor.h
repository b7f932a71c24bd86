// The types of a small framework, for the tests of keyway-gen and of the C API.

#ifndef KEYWAY_TESTS_ADD_ONS_TENSOR_H_
#define KEYWAY_TESTS_ADD_ONS_TENSOR_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/dispatcher/op.h"

namespace my {

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");

struct Tensor {
  keyway::KeySet keys;
  std::shared_ptr<std::vector<float>> data;
};

inline Tensor Of(const std::vector<float>& values, keyway::Key backend = kCpu) {
  return {keyway::KeySet(backend), std::make_shared<std::vector<float>>(values)};
}

// NOLINTBEGIN(google-explicit-constructor)
struct Scalar {
  Scalar(std::int64_t number) : value(static_cast<double>(number)) {}
  Scalar(double number) : value(number) {}
  double value;
};
// NOLINTEND(google-explicit-constructor)

enum class Mode : std::uint8_t { kFast, kExact };

struct Other {};  // It stands for any other class.

}  // namespace my

template <>
struct keyway::ArgTraits<my::Tensor> {
  static constexpr const char* kName = "Tensor";
  static constexpr bool kCopyable = true;
  static KeySet Keys(const my::Tensor& tensor) { return tensor.keys; }
};

template <>
struct keyway::ArgTraits<my::Scalar> {
  static constexpr const char* kName = "Scalar";
  static void Describe(my::Scalar scalar, ArgWriter& out) { out.Float(scalar.value); }
};

template <>
struct keyway::ArgTraits<my::Other> {
  static constexpr const char* kName = "Other";
};

#endif  // KEYWAY_TESTS_ADD_ONS_TENSOR_H_
