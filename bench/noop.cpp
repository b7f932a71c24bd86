#include "keyway/bench/noop.h"

#include <memory>

#include "keyway/dispatcher/library.h"

namespace bench {
namespace {

void Noop(const Tensor& /*a*/, const Tensor& /*b*/) {}

void Layer(keyway::KeySet keys, const Tensor& a, const Tensor& b) {
  noop.Redispatch(keys.Below(kLayer), a, b);
}

void BackendsLayer(keyway::KeySet keys, const Tensor& a, const Tensor& b) {
  per_backend.Redispatch(keys.Below(kLayer), a, b);
}

Tensor First(const Tensor& a, const Tensor& /*b*/) { return a; }

void PassThrough(keyway::BoxedCall& call) { call.Redispatch(); }

}  // namespace

void (*noop_pointer)(const Tensor&, const Tensor&) = &Noop;

Tensor MakeTensor(keyway::KeySet keys) {
  return {std::make_shared<Tensor::Impl>(Tensor::Impl{keys, {2, 3}, {3, 1}})};
}

void RegisterThreeKernels(keyway::Library& lib, const NoopOp& op) {
  lib.Def(op);
  for (const keyway::Key key : {kCpu, kGpu, kLayer}) lib.Kernel<&Noop>(op, key);
}

KEYWAY_LIBRARY(bench, lib) {
  lib.Kernel<&Noop>(noop, kCpu);
  lib.Kernel<&Layer>(noop, kLayer);
  lib.Kernel<&Noop>(per_backend, kCpu);
  lib.Kernel<&BackendsLayer>(per_backend, {kLayer, kCpu});
  lib.Kernel<&First>(first, kCpu);
  lib.Fallback(kBoxed, &PassThrough);
}

}  // namespace bench
