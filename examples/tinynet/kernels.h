// The arithmetic, written once for every backend that has data. A kernel allocates its result with
// meta.h, and has its backend run a function for each element of the result.
//
// A Backend has `kKey` and `static void ForEach(std::int64_t count, Function function)`.

#ifndef KEYWAY_EXAMPLES_TINYNET_KERNELS_H_
#define KEYWAY_EXAMPLES_TINYNET_KERNELS_H_

#include <cmath>
#include <cstdint>
#include <cstring>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

#ifdef __CUDACC__
#define TINYNET_ANYWHERE __host__ __device__
#else
#define TINYNET_ANYWHERE
#endif

namespace tinynet {

TINYNET_ANYWHERE inline float RoundToBFloat16(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
  std::memcpy(&value, &bits, sizeof(bits));
  return value;
}

TINYNET_ANYWHERE inline float LogSumExp(const float* row, std::int64_t size) {
  float most = row[0];
  for (std::int64_t i = 1; i < size; ++i) most = std::fmax(most, row[i]);
  float sum = 0;
  for (std::int64_t i = 0; i < size; ++i) sum += std::exp(row[i] - most);
  return most + std::log(sum);
}

template <class Backend>
struct Kernels {
  using Index = std::int64_t;

  // Sets element i of `out` to `value_at(i)`.
  template <class Function>
  static Tensor Fill(Tensor out, Function value_at) {
    float* const data = out.data();
    Backend::ForEach(out.numel(), [=] TINYNET_ANYWHERE(Index i) { data[i] = value_at(i); });
    return out;
  }

  static Tensor Cast(const Tensor& self, DType dtype) {
    const float* const x = self.data();
    return Fill(meta::Cast(self, dtype), [=] TINYNET_ANYWHERE(Index i) {
      return dtype == DType::kBFloat16 ? RoundToBFloat16(x[i]) : x[i];
    });
  }

  static Tensor& Blend(Tensor& self, const Tensor& other, float keep, float alpha) {
    const float* const x = meta::Blend(self, other, keep, alpha).data();
    const float* const y = other.data();
    Fill(self, [=] TINYNET_ANYWHERE(Index i) { return (keep * x[i]) + (alpha * y[i]); });
    return self;
  }

  static Tensor Matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
    const Tensor out = meta::Matmul(a, b, transpose_a, transpose_b);
    const float* const x = a.data();
    const float* const y = b.data();
    const Index columns = out.size(1);
    const Index inner = a.size(transpose_a ? 0 : 1);
    const Index x_row = a.strides()[transpose_a ? 1 : 0];
    const Index x_inner = a.strides()[transpose_a ? 0 : 1];
    const Index y_inner = b.strides()[transpose_b ? 1 : 0];
    const Index y_column = b.strides()[transpose_b ? 0 : 1];
    return Fill(out, [=] TINYNET_ANYWHERE(Index i) {
      const float* const row = x + (i / columns * x_row);
      const float* const column = y + (i % columns * y_column);
      float sum = 0;
      for (Index k = 0; k < inner; ++k) sum += row[k * x_inner] * column[k * y_inner];
      return sum;
    });
  }

  static Tensor Add(const Tensor& self, const Tensor& other) {
    const float* const x = self.data();
    const float* const y = other.data();
    const Index period = other.numel();
    return Fill(meta::Add(self, other),
                [=] TINYNET_ANYWHERE(Index i) { return x[i] + y[i % period]; });
  }

  static Tensor Relu(const Tensor& self) {
    const float* const x = self.data();
    return Fill(meta::Relu(self), [=] TINYNET_ANYWHERE(Index i) { return x[i] > 0 ? x[i] : 0; });
  }

  static Tensor ReluBackward(const Tensor& grad, const Tensor& self) {
    const float* const g = grad.data();
    const float* const x = self.data();
    return Fill(meta::ReluBackward(grad, self),
                [=] TINYNET_ANYWHERE(Index i) { return x[i] > 0 ? g[i] : 0; });
  }

  static Tensor SumRows(const Tensor& self) {
    const Tensor out = meta::SumRows(self);
    const float* const x = self.data();
    const Index rows = self.size(0);
    const Index columns = self.size(1);
    return Fill(out, [=] TINYNET_ANYWHERE(Index column) {
      float sum = 0;
      for (Index row = 0; row < rows; ++row) sum += x[(row * columns) + column];
      return sum;
    });
  }

  // A label that is out of range makes the loss NaN.
  static Tensor CrossEntropy(const Tensor& logits, const Tensor& labels) {
    const Tensor out = meta::CrossEntropy(logits, labels);
    const float* const x = logits.data();
    const float* const label = labels.data();
    const Index rows = logits.size(0);
    const Index classes = logits.size(1);
    return Fill(out, [=] TINYNET_ANYWHERE(Index) {
      float sum = 0;
      for (Index row = 0; row < rows; ++row) {
        if (!(label[row] >= 0 && label[row] < static_cast<float>(classes))) return NAN;
        const float* const scores = x + (row * classes);
        sum += LogSumExp(scores, classes) - scores[static_cast<Index>(label[row])];
      }
      return sum / static_cast<float>(rows);
    });
  }

  static Tensor CrossEntropyBackward(const Tensor& grad, const Tensor& logits,
                                     const Tensor& labels) {
    const Tensor out = meta::CrossEntropyBackward(grad, logits, labels);
    const float* const g = grad.data();
    const float* const x = logits.data();
    const float* const label = labels.data();
    const auto rows = static_cast<float>(logits.size(0));
    const Index classes = logits.size(1);
    return Fill(out, [=] TINYNET_ANYWHERE(Index i) {
      const float chance = std::exp(x[i] - LogSumExp(x + (i - (i % classes)), classes));
      const float truth = label[i / classes] == static_cast<float>(i % classes) ? 1 : 0;
      return g[0] * (chance - truth) / rows;
    });
  }

  static void Register(keyway::Library& lib) {
    lib.Kernel<&Cast>(cast, Backend::kKey);
    lib.Kernel<&Blend>(blend_, Backend::kKey);
    lib.Kernel<&Matmul>(matmul, Backend::kKey);
    lib.Kernel<&Add>(add, Backend::kKey);
    lib.Kernel<&Relu>(relu, Backend::kKey);
    lib.Kernel<&ReluBackward>(relu_backward, Backend::kKey);
    lib.Kernel<&SumRows>(sum_rows, Backend::kKey);
    lib.Kernel<&CrossEntropy>(cross_entropy, Backend::kKey);
    lib.Kernel<&CrossEntropyBackward>(cross_entropy_backward, Backend::kKey);
  }
};

}  // namespace tinynet

#endif  // KEYWAY_EXAMPLES_TINYNET_KERNELS_H_
