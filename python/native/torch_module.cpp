// keyway._torch: the part that links PyTorch, and so is loaded only after it.

#include <nanobind/nanobind.h>

#include "keyway/profiler_plugin/torch/adapter.h"
#include "keyway/python/native/python_stacks.h"

NB_MODULE(_torch, module) {
  module.def("attach", [] {
    keyway::pytorch::Attach({&keyway::python::CurrentStack, &keyway::python::RestartStacks});
  });
  module.def("is_hooked", &keyway::pytorch::IsHooked);
  module.def("stop_reading_stacks", &keyway::python::StopReadingStacks);
}
