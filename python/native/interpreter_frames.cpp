#include "keyway/python/native/interpreter_frames.h"

#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/torch/layout.h"

namespace keyway::python {
namespace {

using pytorch::Read;

// CPython's own conversion allocates Python memory, and so needs the GIL.
std::string ToUtf8(CodeSource::Text text) {
  std::u32string characters;
  for (std::size_t at = 0; at < text.bytes.size(); at += text.width) {
    char32_t character = 0;
    std::memcpy(&character, &text.bytes[at], text.width);
    // A file name that is not UTF-8 holds surrogates.
    characters += (character >= 0xD800 && character <= 0xDFFF) || character > 0x10FFFF ? U'\uFFFD'
                                                                                       : character;
  }
  return std::filesystem::path(characters).u8string();
}

// Decodes the table of locations that Python has had since 3.11. Each entry begins with a byte that
// has its top bit set, a kind in the next four, and the number of instructions, less one, in the
// last three.
int LineAt(std::string_view table, int line, int offset) {
  const auto byte = [table](std::size_t at) { return static_cast<unsigned char>(table[at]); };
  for (std::size_t at = 0; at < table.size() && offset >= 0; ++at) {
    if (byte(at) < 128) continue;
    const int kind = (byte(at) >> 3) & 15;
    offset -= 2 * ((byte(at) & 7) + 1);
    if (kind == 11 || kind == 12) line += kind - 10;
    if (kind != 13 && kind != 14) continue;
    // The change of line follows, six bits to a byte, with its sign in the lowest bit.
    unsigned change = 0;
    for (int shift = 0; at + 1 < table.size() && shift < 32; shift += 6) {
      change |= (byte(++at) & 63U) << shift;
      if ((byte(at) & 64) == 0) break;
    }
    line += ((change & 1) != 0 ? -1 : 1) * static_cast<int>(change >> 1);
  }
  return line;
}

}  // namespace

void SetFrameLayout(const std::map<std::string, std::uintptr_t>& numbers,
                    const std::vector<std::uintptr_t>& hidden_codes) {
  frame_layout.frame_holder = numbers.at("frame_holder");
  frame_layout.current_frame = numbers.at("current_frame");
  frame_layout.thread_id = numbers.at("thread_id");
  frame_layout.previous = numbers.at("previous");
  frame_layout.code = numbers.at("code");
  frame_layout.instruction = numbers.at("instruction");
  frame_layout.first_local = numbers.at("first_local");
  frame_layout.type = numbers.at("type");
  frame_layout.bytes_data = numbers.at("bytes_data");
  frame_layout.code_type = numbers.at("code_type");
  frame_layout.bytecode = numbers.at("bytecode");
  frame_layout.version = numbers.at("version");
  frame_layout.first_line = numbers.at("first_line");
  frame_layout.function = numbers.at("function");
  frame_layout.file = numbers.at("file");
  frame_layout.line_table = numbers.at("line_table");
  frame_layout.text_length = numbers.at("text_length");
  frame_layout.text_state = numbers.at("text_state");
  frame_layout.ascii_data = numbers.at("ascii_data");
  frame_layout.wide_data = numbers.at("wide_data");
  for (std::size_t i = 0; i < hidden_codes.size(); ++i)
    frame_layout.hidden_codes.at(i) = hidden_codes[i];
}

std::size_t ReadFrames(Frame* frames, std::size_t capacity) {
  const FrameLayout& at = frame_layout;
  const void* holder = PyGILState_GetThisThreadState();
  if (holder == nullptr) return 0;
  if (at.frame_holder != 0) holder = Read<const void*>(holder, at.frame_holder);
  std::size_t count = 0;
  for (const void* frame = Read<const void*>(holder, at.current_frame);
       frame != nullptr && count < capacity; frame = Read<const void*>(frame, at.previous)) {
    Frame& out = frames[count];
    if (!DecodeFrame(frame, out)) continue;
    out.identity = frame;
    out.code_version = at.version != 0 ? Read<std::uint32_t>(out.code, at.version) : 0;
    ++count;
  }
  return count;
}

CodeSource::Text CodeSource::Text::Of(const void* header, const char* address) {
  // The state has two bits that do not matter, three for the width, and then these two.
  const auto state = Read<std::uint8_t>(header, frame_layout.text_state);
  const bool is_compact = (state & 32) != 0;
  const bool is_ascii = (state & 64) != 0;
  const std::size_t width = (state >> 2) & 7;
  if (!is_compact || (width != 1 && width != 2 && width != 4))
    return {"?", 1};  // It is of a subclass of str.
  return {{address + (is_ascii ? frame_layout.ascii_data : frame_layout.wide_data),
           Read<std::size_t>(header, frame_layout.text_length) * width},
          width};
}

CodeSource CodeSource::Of(const void* code) {
  const auto text = [code](std::size_t offset) {
    return Text::Of(Read<const char*>(code, offset), Read<const char*>(code, offset));
  };
  const char* const table = Read<const char*>(code, frame_layout.line_table);
  return {Read<int>(code, frame_layout.first_line),
          text(frame_layout.function),
          text(frame_layout.file),
          {table + frame_layout.bytes_data, Read<std::size_t>(table, frame_layout.text_length)}};
}

int CodeSource::LineOf(int offset) const { return LineAt(line_table, first_line, offset); }

std::string CodeSource::Describe(int offset) const {
  return ToUtf8(file) + "(" + std::to_string(LineOf(offset)) + "): " + ToUtf8(function);
}

}  // namespace keyway::python
