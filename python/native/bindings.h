// The parts of keyway._native.

#ifndef KEYWAY_PYTHON_NATIVE_BINDINGS_H_
#define KEYWAY_PYTHON_NATIVE_BINDINGS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace keyway::python {

namespace nb = nanobind;

// A session calls back into Python, which takes the GIL, while it holds its own lock. To avoid
// deadlock, every call that may wait for that lock releases the GIL first.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindHooks(nb::module_& module);
void BindRows(nb::module_& module);

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_BINDINGS_H_
