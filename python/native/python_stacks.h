// Captures Python stacks for the PyTorch adapter, without taking the GIL.

#ifndef KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_
#define KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_

#include "keyway/profiler_plugin/torch/adapter.h"

namespace keyway::python {

// The calling thread's Python stack, as frames such as "model.py(12): Block.forward". It never
// waits for the GIL. A stack of more than 256 frames has "..." as its outermost. Once the stacks
// have a million distinct frames, a new stack keeps only its innermost one.
pytorch::HostStack CurrentStack(pytorch::HostStack enclosing);

// Makes room for the stacks of a new profile. It may be called only while no session records
// stacks.
void RestartStacks();

// Makes every later stack empty. It must be called before the interpreter is finalised, which frees
// the frames of threads that may still be running operators.
void StopReadingStacks();

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_PYTHON_STACKS_H_
