// tinynet's operators. A caller needs only this header, and knows of no backend or layer.

#ifndef KEYWAY_EXAMPLES_TINYNET_OPS_H_
#define KEYWAY_EXAMPLES_TINYNET_OPS_H_

#include <vector>

#include "keyway/dispatcher/op.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {

inline keyway::Op<Tensor(Device, const Shape&, DType)> empty{
    "tiny::empty(Device device, int[] size, ScalarType dtype=float) -> Tensor"};
inline keyway::Op<Tensor(const Tensor&, DType)> cast{
    "tiny::cast(Tensor self, ScalarType dtype) -> Tensor"};

// In place, and so not differentiable.
inline keyway::Op<Tensor&(Tensor&, const Tensor&)> copy_{
    "tiny::copy_(Tensor(a!) self, Tensor source) -> Tensor(a!)"};
// self = keep * self + alpha * other
inline keyway::Op<Tensor&(Tensor&, const Tensor&, float, float)> blend_{
    "tiny::blend_(Tensor(a!) self, Tensor other, *, float keep=1, float alpha=1) -> Tensor(a!)"};
// Multiplies each tensor by `factor`. Only the CPU has a kernel.
inline keyway::Op<void(const std::vector<Tensor>&, float)> scale_{
    "tiny::scale_(Tensor(a!)[] tensors, float factor) -> ()"};

inline keyway::Op<Tensor(const Tensor&, const Tensor&, bool, bool)> matmul{
    "tiny::matmul(Tensor a, Tensor b, bool transpose_a=False, bool transpose_b=False) -> Tensor"};
// `other` has the shape of `self`, or of one of its rows.
inline keyway::Op<Tensor(const Tensor&, const Tensor&)> add{
    "tiny::add(Tensor self, Tensor other) -> Tensor"};
inline keyway::Op<Tensor&(const Tensor&, const Tensor&, Tensor&)> add_out{
    "tiny::add.out(Tensor self, Tensor other, *, Tensor(a!) out) -> Tensor(a!)"};
inline keyway::Op<Tensor(const Tensor&, const Tensor&, const Tensor&)> linear{
    "tiny::linear(Tensor input, Tensor weight, Tensor bias) -> Tensor"};
inline keyway::Op<Tensor(const Tensor&)> relu{"tiny::relu(Tensor self) -> Tensor"};
inline keyway::Op<Tensor(const Tensor&, const Tensor&, const Tensor&)> linear_relu{
    "tiny::linear_relu(Tensor input, Tensor weight, Tensor bias) -> Tensor"};
// The mean over the rows. `labels` holds each row's class.
inline keyway::Op<Tensor(const Tensor&, const Tensor&)> cross_entropy{
    "tiny::cross_entropy(Tensor logits, Tensor labels) -> Tensor"};

// What the derivatives are made of.
inline keyway::Op<Tensor(const Tensor&)> sum_rows{"tiny::sum_rows(Tensor self) -> Tensor"};
inline keyway::Op<Tensor(const Tensor&, const Tensor&)> relu_backward{
    "tiny::relu_backward(Tensor grad, Tensor self) -> Tensor"};
inline keyway::Op<Tensor(const Tensor&, const Tensor&, const Tensor&)> cross_entropy_backward{
    "tiny::cross_entropy_backward(Tensor grad, Tensor logits, Tensor labels) -> Tensor"};

// To and from the host, on any backend.
Tensor FromValues(Device device, const Shape& sizes, const std::vector<float>& values);
std::vector<float> ToValues(const Tensor& tensor);

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_OPS_H_
