// Knows each of PyTorch's modules by its path in the outermost module that has been called.

#ifndef KEYWAY_PYTHON_NATIVE_MODULE_NAMES_H_
#define KEYWAY_PYTHON_NATIVE_MODULE_NAMES_H_

#include <nanobind/nanobind.h>

namespace keyway::python {

// For Python's sys.monitoring to call, with the GIL, as the call of a module begins. If that is an
// outermost one, it names the modules inside: at each call while `has_exact_modules`, and otherwise
// now and then.
void OnModuleCall();
inline bool has_exact_modules = false;  // Under the GIL.

// From now on, naming a module also tells the capture which blocks are its parameters. The
// arguments are torch.nn.Parameter and torch._C.DisableTorchFunction. It needs the GIL.
void NoteParametersOfModules(nanobind::handle parameter_type, nanobind::handle no_modes);

// A frame such as "module: layers.0" for the module at this address, or null if it has no name. The
// text is never freed. Safe on any thread.
const char* FrameOfModule(const void* module);

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_MODULE_NAMES_H_
