#include "keyway/profiler_plugin/torch/self_test.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ScopeExit.h>

#include <memory>
#include <string>

#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/torch/event_names.h"

namespace keyway::pytorch {
namespace {

std::string seen;  // What Observe read from the test's operator.

std::unique_ptr<at::ObserverContext> Observe(const at::RecordFunction& function) {
  const EventName& name = NameOf(function);
  const auto inputs = function.inputs();
  if (name.op && name.op->name() == "aten::transpose" && inputs.size() == 3 &&
      inputs[0].isTensor()) {
    seen = c10::str(name.op->full_name(), " ", inputs[0].toTensor().sizes(), " ", inputs[2]);
  }
  return nullptr;
}

}  // namespace

void RunSelfTest() {
  // The program may have a dispatch mode or a functorch transform active, which must not see the
  // test's operators.
  const c10::impl::ForceDispatchKeyGuard plain_dispatch(c10::default_included_set,
                                                        c10::default_excluded_set);
  const at::RecordFunctionGuard enabled;
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(&Observe).needsInputs(true));
  const auto remove = c10::make_scope_exit([handle] { at::removeCallback(handle); });
  static_cast<void>(at::empty({2, 3}).transpose(0, 1));
  if (seen != "aten::transpose.int [2, 3] 1") {
    throw Error("keyway: PyTorch's hook does not work as keyway was built to expect (it saw '" +
                seen +
                "'). Reinstall keyway with pip install --no-build-isolation --no-cache-dir.");
  }
}

}  // namespace keyway::pytorch
