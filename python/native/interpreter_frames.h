// Reads a thread's own Python frames without the GIL. It needs CPython's internal headers, which
// are C and not valid C++, and it is the only file that depends on the version of Python.
//
// A thread's frames cannot change while it is running C++ code, and they keep their code objects
// alive. Waiting for the GIL instead could deadlock, since an operator may be called under a lock
// that the GIL's holder wants.

#ifndef KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_
#define KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_

#include <Python.h>

#ifdef __cplusplus
extern "C" {
#endif

struct KeywayFrame {
  const void* identity;  // The address of the interpreter's frame, only for comparing.
  PyCodeObject* code;    // Borrowed.
  // A number that no other code object has had, unlike the object's address. It is zero if Python
  // provides no such number, as in 3.11.
  uint32_t code_version;
  int offset;  // The offset of the current instruction in the bytecode, in bytes.
};

// Writes up to `capacity` of the calling thread's frames, innermost first, and returns how many.
size_t KeywayReadFrames(struct KeywayFrame* frames, size_t capacity);

#ifdef __cplusplus
}
#endif

#endif  // KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_
