#define Py_BUILD_CORE_MODULE

#include "keyway/python/native/interpreter_frames.h"

#if PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_interpframe.h"
#else
#include "internal/pycore_frame.h"
#endif

size_t KeywayReadFrames(struct KeywayFrame* frames, size_t capacity) {
  const PyThreadState* const thread = PyGILState_GetThisThreadState();
  if (thread == NULL) return 0;
#if PY_VERSION_HEX >= 0x030D0000
  _PyInterpreterFrame* frame = thread->current_frame;
#else
  _PyInterpreterFrame* frame = thread->cframe->current_frame;
#endif
  size_t count = 0;
  for (; frame != NULL && count < capacity; frame = frame->previous) {
    // This also leaves out the frames that only mark a call from C into the interpreter.
    if (_PyFrame_IsIncomplete(frame)) continue;
    frames[count].identity = frame;
#if PY_VERSION_HEX >= 0x030D0000
    frames[count].code = _PyFrame_GetCode(frame);
#else
    frames[count].code = frame->f_code;
#endif
#if PY_VERSION_HEX >= 0x030C0000
    frames[count].code_version = frames[count].code->co_version;
#else
    frames[count].code_version = 0;
#endif
    frames[count].offset = _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT);
    ++count;
  }
  return count;
}
