#include "keyway/examples/tinynet/meta.h"

#include <stdexcept>
#include <string>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet::meta {
namespace {

void Require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(std::string("tinynet: ") + rule);
}

Device DeviceOf(const Tensor& a, const Tensor& b) {
  Require(a.device().backend == b.device().backend, "the tensors must be on one device");
  return a.device();
}

void CheckLabels(const Tensor& logits, const Tensor& labels) {
  Require(logits.sizes().size() == 2 && labels.sizes() == Shape{logits.size(0)},
          "cross_entropy needs a matrix, and a label for each row");
}

Tensor Empty(Device device, const Shape& sizes, DType dtype) {
  return {device, sizes, dtype, nullptr};
}

}  // namespace

Tensor Cast(const Tensor& self, DType dtype) { return empty(self.device(), self.sizes(), dtype); }

Tensor& Copy(Tensor& self, const Tensor& source) {
  Require(self.sizes() == source.sizes(), "the tensors must have one shape");
  return self;
}

Tensor& Blend(Tensor& self, const Tensor& other, float /*keep*/, float /*alpha*/) {
  DeviceOf(self, other);
  return Copy(self, other);
}

Tensor Matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
  Require(a.sizes().size() == 2 && b.sizes().size() == 2, "matmul needs two matrices");
  Require(a.size(transpose_a ? 0 : 1) == b.size(transpose_b ? 1 : 0),
          "matmul's inner sizes must be equal");
  return empty(DeviceOf(a, b), {a.size(transpose_a ? 1 : 0), b.size(transpose_b ? 0 : 1)},
               DType::kFloat);
}

Tensor Add(const Tensor& self, const Tensor& other) {
  Require(other.sizes() == self.sizes() ||
              (self.sizes().size() == 2 && other.sizes() == Shape{self.size(1)}),
          "add needs two tensors of one shape, or a matrix and a row");
  return empty(DeviceOf(self, other), self.sizes(), DType::kFloat);
}

Tensor Relu(const Tensor& self) { return Cast(self, self.dtype()); }

Tensor CrossEntropy(const Tensor& logits, const Tensor& labels) {
  CheckLabels(logits, labels);
  return empty(DeviceOf(logits, labels), {}, DType::kFloat);
}

Tensor SumRows(const Tensor& self) {
  Require(self.sizes().size() == 2, "sum_rows needs a matrix");
  return empty(self.device(), {self.size(1)}, DType::kFloat);
}

Tensor ReluBackward(const Tensor& grad, const Tensor& self) {
  Require(grad.sizes() == self.sizes(), "the tensors must have one shape");
  return empty(DeviceOf(grad, self), self.sizes(), DType::kFloat);
}

Tensor CrossEntropyBackward(const Tensor& grad, const Tensor& logits, const Tensor& labels) {
  CheckLabels(logits, labels);
  Require(grad.numel() == 1, "the gradient of a loss is one number");
  DeviceOf(grad, logits);
  return empty(DeviceOf(logits, labels), logits.sizes(), DType::kFloat);
}

KEYWAY_LIBRARY(tinynet_meta, lib) {
  lib.Kernel<&Empty>(empty, kMeta);
  lib.Kernel<&Cast>(cast, kMeta);
  lib.Kernel<&Copy>(copy_, kMeta);
  lib.Kernel<&Blend>(blend_, kMeta);
  lib.Kernel<&Matmul>(matmul, kMeta);
  lib.Kernel<&Add>(add, kMeta);
  lib.Kernel<&Relu>(relu, kMeta);
  lib.Kernel<&CrossEntropy>(cross_entropy, kMeta);
  lib.Kernel<&SumRows>(sum_rows, kMeta);
  lib.Kernel<&ReluBackward>(relu_backward, kMeta);
  lib.Kernel<&CrossEntropyBackward>(cross_entropy_backward, kMeta);
}

}  // namespace tinynet::meta
