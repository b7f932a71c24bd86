
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/input.h"

namespace keyway::profiler {
namespace {

using Inputs = std::vector<Input>;
using Sizes = std::vector<std::int64_t>;

// The product of the sizes from the one at `first` on.
std::uint64_t Product(const Sizes& sizes, std::size_t first = 0) {
  return std::accumulate(sizes.begin() + static_cast<std::ptrdiff_t>(std::min(first, sizes.size())),
                         sizes.end(), std::uint64_t{1}, std::multiplies<std::uint64_t>());
}

// Inputs kLeft and kLeft + 1 are the operands. There is one multiply-add for each element of the
// left operand and each column of the right operand.
template <std::size_t kLeft>
std::uint64_t MatrixProduct(const Inputs& inputs) {
  const Sizes& left = inputs.at(kLeft).sizes;
  const Sizes& right = inputs.at(kLeft + 1).sizes;
  if (left.empty() || right.empty()) return 0;  // A nested or symbolic tensor.
  return 2 * Product(left) * (right.size() > 1 ? right.back() : 1);
}

// Reads a stride, padding or dilation. A list with one element applies to every dimension.
std::int64_t ForDimension(const Input& list, std::size_t dimension) {
  return static_cast<std::int64_t>(
      list.elements.at(list.elements.size() == 1 ? 0 : dimension).number);
}

// The inputs are the image, weight, bias, stride, padding and dilation. The image may lack its
// batch dimension, and the padding may be the string "same" or "valid". There is one multiply-add
// for each weight at each output position.
std::uint64_t Convolution(const Inputs& inputs) {
  const Sizes& image = inputs.at(0).sizes;
  const Sizes& weight = inputs.at(1).sizes;
  if (weight.size() < 3 || image.size() + 1 < weight.size()) return 0;
  const std::size_t dimensions = weight.size() - 2;
  const Input& padding = inputs.at(4);
  std::uint64_t positions = image.size() == weight.size() ? image[0] : 1;
  for (std::size_t d = 0; d < dimensions; ++d) {
    const std::int64_t reach = ForDimension(inputs.at(5), d) * (weight[2 + d] - 1);
    std::int64_t padded = image[image.size() - dimensions + d];
    if (padding.text == "same") padded += reach;
    if (padding.kind == Input::Kind::kList) padded += 2 * ForDimension(padding, d);
    const std::int64_t stride = ForDimension(inputs.at(3), d);
    if (stride <= 0 || padded <= reach) return 0;  // PyTorch has refused the call.
    positions *= ((padded - reach - 1) / stride) + 1;
  }
  return 2 * positions * Product(weight);
}

// There is one multiply-add for each element of the image and each weight of that element's
// channel.
std::uint64_t TransposedConvolution(const Inputs& inputs) {
  const Sizes& image = inputs.at(0).sizes;
  const Sizes& weight = inputs.at(1).sizes;
  return image.empty() || weight.empty() ? 0 : 2 * Product(image) * Product(weight, 1);
}

constexpr std::pair<std::string_view, FlopFormula> kFormulas[] = {
    {"aten::mm", &MatrixProduct<0>},
    {"aten::bmm", &MatrixProduct<0>},
    {"aten::dot", &MatrixProduct<0>},
    {"aten::_int_mm", &MatrixProduct<0>},
    {"aten::_scaled_mm", &MatrixProduct<0>},
    {"aten::addmm", &MatrixProduct<1>},
    {"aten::baddbmm", &MatrixProduct<1>},
    // aten::mv calls aten::addmv_, and so has no formula of its own.
    {"aten::addmv", &MatrixProduct<1>},
    {"aten::addmv_", &MatrixProduct<1>},
    {"aten::conv1d", &Convolution},
    {"aten::conv2d", &Convolution},
    {"aten::conv3d", &Convolution},
    {"aten::conv_transpose1d", &TransposedConvolution},
    {"aten::conv_transpose2d", &TransposedConvolution},
    {"aten::conv_transpose3d", &TransposedConvolution},
};

}  // namespace

FlopFormula TorchFlopFormula(std::string_view name) {
  for (const auto& [known, formula] : kFormulas) {
    if (name == known) return formula;
  }
  return nullptr;
}

}  // namespace keyway::profiler
