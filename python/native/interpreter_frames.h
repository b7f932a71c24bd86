// Reads a thread's own Python frames without the GIL, and without CPython's internal headers. No
// offset is written here: python/keyway/_python_layout.py finds and proves them all.
//
// A thread's frames cannot change while it is running C++ code, and they keep their code objects
// alive. Waiting for the GIL instead could deadlock, since an operator may be called under a lock
// that the GIL's holder wants.

#ifndef KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_
#define KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/torch/layout.h"

namespace keyway::python {

struct Frame {
  const void* identity;  // The address of the interpreter's frame, while that runs.
  const void* code;      // Borrowed.
  // A number that no other code object has had, unlike the object's address. It is zero if Python
  // provides no such number, as in 3.11.
  std::uint32_t code_version;
  int offset;          // The offset of the current instruction in the bytecode, in bytes.
  const void* module;  // The module that this frame is the call of, or null. Borrowed.
};

// Offsets in bytes. Those that this Python does not have are zero.
struct FrameLayout {
  // A thread's state has its current frame, or else the address of a holder that has.
  std::size_t frame_holder, current_frame;
  std::size_t thread_id;  // In a thread's state too. It is the system's.
  std::size_t previous, code, instruction, first_local;                   // Of a frame.
  std::size_t bytecode, version, first_line, function, file, line_table;  // Of a code object.
  std::size_t text_length, text_state, ascii_data, wide_data;             // Of a string.
  std::size_t type, bytes_data;  // Of any object, and of a `bytes`.
  std::uintptr_t code_type;
  std::array<std::uintptr_t, 4> hidden_codes;
  // The code that every call of a module goes through, if modules are being watched.
  std::atomic<std::uintptr_t> module_code;
};
[[gnu::visibility("hidden")]] inline FrameLayout frame_layout;

// From 3.14 on, the low bits of a reference say how it is counted.
inline std::uintptr_t ReadReference(const void* bytes, std::size_t offset) {
  return pytorch::Read<std::uintptr_t>(bytes, offset) & ~std::uintptr_t{3};
}

// `bytes` are a frame's. Borrowed, and null if the variable has no value.
inline void* FirstLocalOf(const void* bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(ReadReference(bytes, frame_layout.first_local));
}

// Reads a frame's own fields, from `bytes`. Returns false for one of the interpreter's own.
inline bool DecodeFrame(const void* bytes, Frame& frame) {
  const FrameLayout& at = frame_layout;
  const std::uintptr_t code = ReadReference(bytes, at.code);
  const auto& hidden = at.hidden_codes;
  if (code == hidden[0] || code == hidden[1] || code == hidden[2] || code == hidden[3])
    return false;
  frame.offset =
      static_cast<int>(pytorch::Read<std::uintptr_t>(bytes, at.instruction) - code - at.bytecode);
  frame.code = reinterpret_cast<const void*>(code);  // NOLINT(performance-no-int-to-ptr)
  frame.module =
      code == at.module_code.load(std::memory_order_relaxed) ? FirstLocalOf(bytes) : nullptr;
  return true;
}

// Call it once, before the rest. Frames whose code is in `hidden_codes` are the interpreter's own,
// and are left out. Throws std::out_of_range if `numbers` lacks a field.
void SetFrameLayout(const std::map<std::string, std::uintptr_t>& numbers,
                    const std::vector<std::uintptr_t>& hidden_codes);

// Writes up to `capacity` of the calling thread's frames, innermost first, and returns how many.
std::size_t ReadFrames(Frame* frames, std::size_t capacity);

// What a code object's frames are described from. It points into the object, and allocates nothing.
struct CodeSource {
  // A Python string, whose characters each take `width` bytes.
  struct Text {
    // `header` is the start of the string at `address`, or a copy of that.
    static Text Of(const void* header, const char* address);

    std::string_view bytes;
    std::size_t width;
  };

  static CodeSource Of(const void* code);
  // Such as "model.py(12): Block.forward".
  std::string Describe(int offset) const;
  int LineOf(int offset) const;

  int first_line;
  Text function;
  Text file;
  std::string_view line_table;
};

}  // namespace keyway::python

#endif  // KEYWAY_PYTHON_NATIVE_INTERPRETER_FRAMES_H_
