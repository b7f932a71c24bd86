#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_BYTE_BUFFER_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_BYTE_BUFFER_H_

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace keyway::profiler::internal {

// The growable buffer that the trace writers append to. Unlike those of std::string, its appends
// are inlined, and a number can be formatted directly into it.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  ByteBuffer(const ByteBuffer&) = delete;
  ByteBuffer& operator=(const ByteBuffer&) = delete;

  std::string_view bytes() const { return {storage_.data(), size()}; }
  std::size_t size() const { return next_ - storage_.data(); }
  char* data() { return storage_.data(); }
  void Clear() { next_ = storage_.data(); }

  // Returns a pointer to at least `bytes` of free space. After writing there, pass the end of the
  // written data to Advance.
  [[gnu::always_inline]] char* Room(std::size_t bytes) {
    if (__builtin_expect(static_cast<std::size_t>(limit_ - next_) < bytes, 0)) Grow(bytes);
    return next_;
  }
  void Advance(char* end) { next_ = end; }

  template <class... Texts>
  [[gnu::always_inline]] void Append(const Texts&... texts) {
    char* out = Room((std::string_view(texts).size() + ...));
    ((out = Copy(texts, out)), ...);
    Advance(out);
  }

 private:
  [[gnu::noinline]] void Grow(std::size_t bytes) {
    const std::size_t used = size();
    storage_.resize(2 * (used + bytes));
    next_ = storage_.data() + used;
    limit_ = storage_.data() + storage_.size();
  }
  [[gnu::always_inline]] static char* Copy(std::string_view text, char* out) {
    if (!text.empty()) std::memcpy(out, text.data(), text.size());
    return out + text.size();
  }

  std::string storage_;  // Only the bytes before `next_` are in use.
  char* next_ = storage_.data();
  char* limit_ = next_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_BYTE_BUFFER_H_
