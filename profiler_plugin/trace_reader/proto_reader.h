// Reads the wire format of protocol buffers. It is the counterpart of ProtoWriter.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_PROTO_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_PROTO_READER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/profiler_plugin/model/perfetto_format.h"

namespace keyway::profiler::internal {

// One field of a message.
struct Field {
  std::uint64_t number = 0;
  std::uint64_t value = 0;  // The value of a numeric field.
  std::string_view bytes;   // The contents of a string or a nested message.
};

[[gnu::always_inline]] inline bool TakeVarint(std::string_view& bytes, std::uint64_t& value) {
  if (__builtin_expect(!bytes.empty() && static_cast<unsigned char>(bytes[0]) < 0x80, 1)) {
    value = static_cast<unsigned char>(bytes[0]);
    return bytes.remove_prefix(1), true;
  }
  value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 10); ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i]) & 0x7FU} << (7 * i);
    if (static_cast<unsigned char>(bytes[i]) < 0x80) return bytes.remove_prefix(i + 1), true;
  }
  return false;
}

// Takes a field off the front of `message`, unless it is malformed or not all there.
[[gnu::always_inline]] inline bool TakeField(std::string_view& message, Field& field) {
  std::string_view rest = message;
  std::uint64_t tag = 0;
  if (!TakeVarint(rest, tag)) return false;
  field = {tag >> 3, 0, {}};
  const std::uint64_t type = tag & 7;
  if (type == perfetto::kVarint) {
    if (!TakeVarint(rest, field.value)) return false;
  } else {
    std::uint64_t size = type == perfetto::kFixed64 ? 8 : 4;
    const bool is_fixed = type == perfetto::kFixed64 || type == perfetto::kFixed32;
    if ((!is_fixed && !TakeVarint(rest, size)) || size > rest.size()) return false;
    field.bytes = {rest.data(), size};
    if (type == perfetto::kFixed64) std::memcpy(&field.value, rest.data(), sizeof(field.value));
    rest.remove_prefix(size);
  }
  message = rest;
  return true;
}

// The first field with this number, or an empty one.
[[gnu::always_inline]] inline Field FindField(std::string_view message, std::uint64_t number) {
  for (Field field; TakeField(message, field);) {
    if (field.number == number) return field;
  }
  return {};
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PROTO_READER_H_
