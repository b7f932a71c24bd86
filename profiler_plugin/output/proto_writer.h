#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/output/byte_buffer.h"

namespace keyway::profiler::internal {

// Appends fields in the wire format of protocol buffers. Those few rules are all that a trace
// needs, and the library for them would be larger than keyway.
class ProtoWriter {
 public:
  std::string_view bytes() const { return buffer_.bytes(); }
  void Clear() { buffer_.Clear(); }

  void Varint(int field, std::uint64_t value) {
    buffer_.Advance(Put(Tag(field, perfetto::kVarint, kMaxVarint), value));
  }

  void Fixed64(int field, std::uint64_t value) {
    char* const out = Tag(field, perfetto::kFixed64, sizeof(value));
    std::memcpy(out, &value, sizeof(value));
    buffer_.Advance(out + sizeof(value));
  }

  void Bytes(int field, std::string_view bytes) {
    buffer_.Advance(Put(Tag(field, perfetto::kBytes, kMaxVarint), bytes.size()));
    Raw(bytes);
  }

  // Fields that another ProtoWriter has written.
  void Raw(std::string_view bytes) { buffer_.Append(bytes); }

  // A message whose fields `write()` writes here.
  template <class Write>
  [[gnu::always_inline]] void Message(int field, Write write) {
    // Most are so short that their length takes one byte.
    buffer_.Advance(Tag(field, perfetto::kBytes, 1) + 1);
    const std::size_t start = buffer_.size();
    write();
    const std::size_t length = buffer_.size() - start;
    if (length >= 0x80) return WidenLength(start, length);
    buffer_.data()[start - 1] = static_cast<char>(length);
  }

 private:
  static constexpr std::size_t kMaxVarint = 10;

  static char* Put(char* out, std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out = static_cast<char>(value);
    return out + 1;
  }

  // Returns where up to `more` bytes may follow the tag.
  char* Tag(int field, perfetto::WireType type, std::size_t more) {
    return Put(buffer_.Room(kMaxVarint + more), (static_cast<std::uint64_t>(field) << 3) | type);
  }

  [[gnu::noinline]] void WidenLength(std::size_t start, std::size_t length) {
    char digits[kMaxVarint];
    const auto count = static_cast<std::size_t>(Put(&digits[0], length) - &digits[0]);
    buffer_.Advance(buffer_.Room(count) + count - 1);
    std::memmove(buffer_.data() + start - 1 + count, buffer_.data() + start, length);
    std::memcpy(buffer_.data() + start - 1, &digits[0], count);
  }

  ByteBuffer buffer_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_
