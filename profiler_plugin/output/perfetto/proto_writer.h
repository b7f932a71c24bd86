#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PROTO_WRITER_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PROTO_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/output/files/byte_buffer.h"

namespace keyway::profiler::internal {

// Appends fields in the wire format of protocol buffers. A trace needs only these few encodings,
// and the protobuf library would be larger than keyway itself.
class ProtoWriter {
 public:
  std::string_view bytes() const { return buffer_.bytes(); }
  void Clear() { buffer_.Clear(); }

  void Varint(int field, std::uint64_t value) { Varints(Number{field, value}); }

  // Several at once, which is quicker.
  struct Number {
    int field;
    std::uint64_t value;
  };
  template <class... Numbers>
  [[gnu::always_inline]] void Varints(Numbers... numbers) {
    char* out = buffer_.Room(sizeof...(numbers) * 2 * kMaxVarint);
    ((out = Put(Put(out, (static_cast<std::uint64_t>(numbers.field) << 3) | perfetto::kVarint),
                numbers.value)),
     ...);
    buffer_.Advance(out);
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

  // Appends fields that another ProtoWriter has encoded.
  void Raw(std::string_view bytes) { buffer_.Append(bytes); }

  // Appends a nested message. `write()` must append the message's fields to this writer.
  template <class Write>
  [[gnu::always_inline]] void Message(int field, Write write) {
    // The length comes first, but is not known yet. Reserve one byte, which is enough for most
    // messages, and let WidenLength move the contents of a longer one.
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

  // Writes a field's tag, and returns a pointer to room for `more` bytes after it.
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

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PROTO_WRITER_H_
