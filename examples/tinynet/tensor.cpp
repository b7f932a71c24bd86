#include "keyway/examples/tinynet/tensor.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

namespace tinynet {

Tensor::Tensor(Device device, Shape sizes, DType dtype, std::shared_ptr<float> data)
    : keys_(device.backend) {
  Shape strides(sizes.size(), 1);
  for (std::size_t dim = sizes.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * sizes[dim];
  storage_ = std::make_shared<Storage>(
      Storage{std::move(sizes), std::move(strides), dtype, std::move(data)});
}

std::int64_t Tensor::numel() const { return Numel(sizes()); }

Tensor Tensor::WithNode(std::shared_ptr<Node> node) const {
  Tensor result = *this;
  result.keys_ = node != nullptr ? keys_ | kAutograd : keys_ - kAutograd;
  result.node_ = std::move(node);
  return result;
}

std::int64_t Numel(const Shape& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

}  // namespace tinynet
