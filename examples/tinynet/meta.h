// Each function checks an operator's arguments and returns its result, not yet filled in. On the
// Meta backend that is the whole kernel. The other backends' kernels call these functions first.

#ifndef KEYWAY_EXAMPLES_TINYNET_META_H_
#define KEYWAY_EXAMPLES_TINYNET_META_H_

#include "keyway/examples/tinynet/tensor.h"

namespace tinynet::meta {

Tensor Cast(const Tensor& self, DType dtype);
Tensor& Copy(Tensor& self, const Tensor& source);
Tensor& Blend(Tensor& self, const Tensor& other, float keep, float alpha);
Tensor Matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b);
Tensor Add(const Tensor& self, const Tensor& other);
Tensor Relu(const Tensor& self);
Tensor CrossEntropy(const Tensor& logits, const Tensor& labels);
Tensor SumRows(const Tensor& self);
Tensor ReluBackward(const Tensor& grad, const Tensor& self);
Tensor CrossEntropyBackward(const Tensor& grad, const Tensor& logits, const Tensor& labels);

}  // namespace tinynet::meta

#endif  // KEYWAY_EXAMPLES_TINYNET_META_H_
