// Reads the Python stacks of other threads while they run, without the GIL. Their frames may be
// freed at any moment, so every byte is copied by the kernel, which turns a bad address into an
// error. A stack may be a little out of date.

#ifndef KEYWAY_PYTHON_NATIVE_STACK_SAMPLER_H_
#define KEYWAY_PYTHON_NATIVE_STACK_SAMPLER_H_

#include <memory>

#include "keyway/profiler_plugin/launcher.h"

namespace keyway::python {

// Lets samplers read the calling thread, if it is one of Python's. It needs no GIL.
void NoteThisThread();

// SetFrameLayout must have been called.
std::unique_ptr<profiler::StackSampler> MakeStackSampler();

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_STACK_SAMPLER_H_
