// Captures Python stacks for the PyTorch adapter, without taking the GIL.

#ifndef KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_
#define KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_

#include <atomic>
#include <cstdint>

#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/torch/adapter.h"

namespace keyway::python {

// The calling thread's Python stack, as frames such as "model.py(12): Block.forward". It never
// waits for the GIL. A stack of more than 256 frames has "..." as its outermost. Once the stacks
// have a million distinct frames, a new stack keeps only its innermost one.
pytorch::HostStack CurrentStack(pytorch::HostStack enclosing);

// The same stack for the crash report. It neither allocates nor locks, and spells only ASCII.
void PrintCurrentStack(profiler::PrintFrame print);

// The optimizer whose step the calling thread is in, or null. PyTorch wraps each step in one
// function, whose first argument is the optimizer. `optimizer_step_code` is that function's code.
const void* CurrentOptimizer();
inline std::atomic<std::uintptr_t> optimizer_step_code{0};

// Makes room for the stacks of a new profile. It may be called only while no session records
// stacks.
void RestartStacks();

// Makes RestartStacks do nothing from now on.
void KeepStacksForGood();

// Whether stacks have a frame for each module that has a name.
void SetModulesInStacks(bool has_modules);

// Every stack is empty unless this is on. Turn it on after SetFrameLayout, and off before the
// interpreter is finalised, which frees the frames of threads that may still be running operators.
void SetStacksReadable(bool is_readable);

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_
