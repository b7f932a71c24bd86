#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/model/perfetto_format.h"

namespace keyway::profiler::internal {

// Appends fields in the wire format of protocol buffers. Those few rules are all that a trace
// needs, and the library for them would be larger than keyway.
class ProtoWriter {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void Clear() { size_ = 0; }

  void Varint(int field, std::uint64_t value) {
    Advance(Put(Tag(field, perfetto::kVarint, kMaxVarint), value));
  }

  void Fixed64(int field, std::uint64_t value) {
    char* const out = Tag(field, perfetto::kFixed64, sizeof(value));
    std::memcpy(out, &value, sizeof(value));
    Advance(out + sizeof(value));
  }

  void Bytes(int field, std::string_view bytes) {
    Advance(Put(Tag(field, perfetto::kBytes, kMaxVarint), bytes.size()));
    Raw(bytes);
  }

  // Fields that another ProtoWriter has written.
  void Raw(std::string_view bytes) {
    Advance(std::copy(bytes.begin(), bytes.end(), Room(bytes.size())));
  }

  // A message whose fields `write()` writes here.
  template <class Write>
  [[gnu::always_inline]] void Message(int field, Write write) {
    // Most are so short that their length takes one byte.
    Advance(Tag(field, perfetto::kBytes, 1) + 1);
    const std::size_t start = size_;
    write();
    const std::size_t length = size_ - start;
    if (length >= 0x80) return WidenLength(start, length);
    buffer_[start - 1] = static_cast<char>(length);
  }

 private:
  static constexpr std::size_t kMaxVarint = 10;

  static char* Put(char* out, std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out = static_cast<char>(value);
    return out + 1;
  }

  char* Room(std::size_t bytes) {
    if (buffer_.size() - size_ < bytes) buffer_.resize(2 * (size_ + bytes));
    return buffer_.data() + size_;
  }
  void Advance(const char* end) { size_ = end - buffer_.data(); }

  // Returns where up to `more` bytes may follow the tag.
  char* Tag(int field, perfetto::WireType type, std::size_t more) {
    return Put(Room(kMaxVarint + more), (static_cast<std::uint64_t>(field) << 3) | type);
  }

  [[gnu::noinline]] void WidenLength(std::size_t start, std::size_t length) {
    char digits[kMaxVarint];
    const auto count = static_cast<std::size_t>(Put(&digits[0], length) - &digits[0]);
    Room(count);
    std::memmove(&buffer_[start - 1 + count], &buffer_[start], length);
    std::memcpy(&buffer_[start - 1], &digits[0], count);
    size_ += count - 1;
  }

  std::string buffer_;  // Only the first `size_` bytes are in use.
  std::size_t size_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PROTO_WRITER_H_
