
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <stdexcept>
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

// Throws as a missing input does if the value was not recorded, as in an old trace.
bool Flag(const Input& input) {
  if (input.kind != Input::Kind::kScalar) throw std::out_of_range("not a scalar");
  return input.number != 0;
}

// As those two, with `transposed` after the dilation.
std::uint64_t AnyConvolution(const Inputs& inputs) {
  return Flag(inputs.at(6)) ? TransposedConvolution(inputs) : Convolution(inputs);
}

// The inputs begin with the output's gradient, the image and the weight. The gradients of the image
// and of the weight, which a mask asks for, each take as much as the forward pass.
std::uint64_t ConvolutionBackward(const Inputs& inputs) {
  const Sizes& positions = inputs.at(Flag(inputs.at(7)) ? 1 : 0).sizes;
  const Sizes& weight = inputs.at(2).sizes;
  const Inputs& mask = inputs.at(10).elements;
  const std::uint64_t gradients = (Flag(mask.at(0)) ? 1 : 0) + (Flag(mask.at(1)) ? 1 : 0);
  return positions.empty() || weight.empty()
             ? 0
             : gradients * 2 * Product(positions) * Product(weight, 1);
}

// The query, key and value are inputs kQuery and on, and each ends in its length and its width. For
// each pair of a query and a key there is a multiply-add for each element of the key and of the
// value. A causal kernel skips the pairs in which the key comes later. The backward pass, whose
// query follows the output's gradient, works out the scores again and then four products.
template <std::size_t kQuery, std::size_t kIsCausal>
std::uint64_t Attention(const Inputs& inputs) {
  const Sizes& query = inputs.at(kQuery).sizes;
  const Sizes& key = inputs.at(kQuery + 1).sizes;
  const Sizes& value = inputs.at(kQuery + 2).sizes;
  if (query.size() < 2 || key.size() < 2 || value.empty()) return 0;
  const std::uint64_t queries = query[query.size() - 2];
  const std::uint64_t keys = key[key.size() - 2];
  const std::uint64_t both = std::min(queries, keys);
  const std::uint64_t pairs = Flag(inputs.at(kIsCausal))
                                  ? (both * (both + 1) / 2) + ((queries - both) * keys)
                                  : queries * keys;
  const std::uint64_t key_width = query.back();
  const std::uint64_t value_width = value.back();
  const std::uint64_t heads = Product({query.begin(), query.end() - 2});
  return 2 * heads * pairs *
         (kQuery == 0 ? key_width + value_width : (3 * key_width) + (2 * value_width));
}

constexpr std::pair<std::string_view, FlopFormula> kFormulas[] = {
    {"aten::mm", &MatrixProduct<0>},
    {"aten::bmm", &MatrixProduct<0>},
    {"aten::dot", &MatrixProduct<0>},
    {"aten::_int_mm", &MatrixProduct<0>},
    {"aten::_scaled_mm", &MatrixProduct<0>},
    {"aten::addmm", &MatrixProduct<1>},
    {"aten::addmm_", &MatrixProduct<1>},
    {"aten::_addmm_activation", &MatrixProduct<1>},
    {"aten::addbmm", &MatrixProduct<1>},
    {"aten::baddbmm", &MatrixProduct<1>},
    {"aten::baddbmm_", &MatrixProduct<1>},
    {"aten::addmv", &MatrixProduct<1>},
    {"aten::addmv_", &MatrixProduct<1>},
    {"aten::conv1d", &Convolution},
    {"aten::conv2d", &Convolution},
    {"aten::conv3d", &Convolution},
    {"aten::conv_transpose1d", &TransposedConvolution},
    {"aten::conv_transpose2d", &TransposedConvolution},
    {"aten::conv_transpose3d", &TransposedConvolution},
    {"aten::convolution", &AnyConvolution},
    {"aten::_convolution", &AnyConvolution},
    {"aten::convolution_backward", &ConvolutionBackward},
    // Attention that is not fused calls the products above.
    {"aten::_scaled_dot_product_flash_attention_for_cpu", &Attention<0, 4>},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", &Attention<1, 7>},
    {"aten::_scaled_dot_product_flash_attention", &Attention<0, 4>},
    {"aten::_scaled_dot_product_flash_attention_backward", &Attention<1, 11>},
    {"aten::_scaled_dot_product_efficient_attention", &Attention<0, 6>},
    {"aten::_scaled_dot_product_efficient_attention_backward", &Attention<1, 11>},
    {"aten::_scaled_dot_product_cudnn_attention", &Attention<0, 6>},
    {"aten::_scaled_dot_product_cudnn_attention_backward", &Attention<1, 14>},
    {"aten::_scaled_dot_product_fused_attention_overrideable", &Attention<0, 5>},
    {"aten::_scaled_dot_product_fused_attention_overrideable_backward", &Attention<1, 13>},
};

}  // namespace

FlopFormula TorchFlopFormula(std::string_view name) {
  for (const auto& [known, formula] : kFormulas) {
    if (name == known) return formula;
  }
  return nullptr;
}

}  // namespace keyway::profiler
