// The operator that every benchmark calls: two tensors in, nothing done. Its kernels are in
// noop.cpp, so that no call can be inlined. peers/torch_bench.cpp has the same for c10.

#ifndef KEYWAY_BENCH_NOOP_H_
#define KEYWAY_BENCH_NOOP_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/dispatcher/library.h"

namespace bench {

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
inline constexpr auto kGpu = keyway::Key::Backend(1, "CUDA");
inline constexpr auto kLayer =
    keyway::Key::Layer(1, "Autograd");  // As in tinynet, which runs beside it.
inline constexpr auto kBoxed = keyway::Key::Layer(9, "Boxed");

// As in PyTorch, a handle whose keys are one pointer away, with a shape of [2, 3].
struct Tensor {
  struct Impl {
    keyway::KeySet keys;
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
  };
  std::shared_ptr<Impl> impl;
};

Tensor MakeTensor(keyway::KeySet keys);

}  // namespace bench

template <>
struct keyway::ArgTraits<bench::Tensor> {
  static constexpr const char* kName = "Tensor";
  static KeySet Keys(const bench::Tensor& t) { return t.impl->keys; }
  static void Describe(const bench::Tensor& t, ArgWriter& out) {
    out.Tensor("float", t.impl->sizes, t.impl->strides);
  }
};

namespace bench {

using NoopOp = keyway::Op<void(const Tensor&, const Tensor&)>;
inline NoopOp noop{"bench::noop(Tensor a, Tensor b) -> ()"};
// Like `noop`, but its kernel at kLayer is registered for the CPU backend only.
inline NoopOp per_backend{"bench::per_backend(Tensor a, Tensor b) -> ()"};
// Returns a copy of `a`.
inline keyway::Op<Tensor(const Tensor&, const Tensor&)> first{
    "bench::first(Tensor a, Tensor b) -> Tensor"};

// Points to `noop`'s CPU kernel, for the baseline of a plain indirect call.
extern void (*noop_pointer)(const Tensor&, const Tensor&);

// Defines `op`, with the empty kernel at three keys.
void RegisterThreeKernels(keyway::Library& lib, const NoopOp& op);

}  // namespace bench

#endif  // KEYWAY_BENCH_NOOP_H_
