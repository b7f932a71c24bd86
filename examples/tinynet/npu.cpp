// A minimal new backend. It can only allocate and copy, and one fallback runs every other operator
// on the CPU. The device is simulated: its memory is the host's.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <set>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

Tensor Empty(Device device, const Shape& sizes, DType dtype) {
  const auto count = static_cast<std::size_t>(Numel(sizes));
  return {device, sizes, dtype,
          std::shared_ptr<float>(new float[count](), std::default_delete<float[]>())};
}

// NPU outranks CPU, so this kernel handles copies both to and from the device.
Tensor& Copy(Tensor& self, const Tensor& source) {
  std::copy_n(source.data(), source.numel(), meta::Copy(self, source).data());
  return self;
}

keyway::OwnedValue MoveTensors(keyway::ValueView value, keyway::Key backend) {
  return value.Replace<Tensor>([backend](const Tensor& tensor) {
    Tensor moved = empty({backend}, tensor.sizes(), tensor.dtype());
    return Tensor(copy_(moved, tensor));
  });
}

void RunOnCpu(keyway::BoxedCall& call) {
  // The layers have already seen this call, and must not see the copies that it makes.
  const keyway::ExcludeKeys layers(keyway::KeySet::All() - keyway::KeySet::Backends());
  std::set<const Tensor*> callers;
  for (std::size_t i = 0; i < call.args().size(); ++i) {
    call.args()[i].ForEach<Tensor>([&](const Tensor& tensor) { callers.insert(&tensor); });
    if (!call.args()[i].keys().Has(kNpu)) continue;
    if (call.op().writes_arg(i)) {
      call.SetWrittenArg(i, MoveTensors(call.args()[i], kCpu));
    } else {
      call.SetArg(i, MoveTensors(call.args()[i], kCpu));
    }
  }
  call.Redispatch({kCpu});
  call.WriteBack<Tensor>([](Tensor& original, const Tensor& written) { copy_(original, written); });
  // Move new results to the NPU. A result that refers to one of the caller's own tensors, as an
  // in-place operator's does, is left alone.
  bool is_new = false;
  call.result().ForEach<Tensor>(
      [&](const Tensor& tensor) { is_new |= callers.count(&tensor) == 0; });
  if (is_new) call.SetResult(MoveTensors(call.result(), kNpu));
}

}  // namespace

KEYWAY_LIBRARY(tinynet_npu, lib) {
  lib.Kernel<&Empty>(empty, kNpu);
  lib.Kernel<&Copy>(copy_, kNpu);
  lib.Fallback(kNpu, &RunOnCpu);
}

}  // namespace tinynet
