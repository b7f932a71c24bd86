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
  std::string_view bytes() const { return {storage_.data(), size_}; }
  std::size_t size() const { return size_; }
  char* data() { return storage_.data(); }
  void Clear() { size_ = 0; }

  // Returns a pointer to at least `bytes` of free space. After writing there, pass the end of the
  // written data to Advance.
  [[gnu::always_inline]] char* Room(std::size_t bytes) {
    if (__builtin_expect(storage_.size() - size_ < bytes, 0)) Grow(bytes);
    return storage_.data() + size_;
  }
  void Advance(const char* end) { size_ = end - storage_.data(); }

  template <class... Texts>
  [[gnu::always_inline]] void Append(const Texts&... texts) {
    char* out = Room((std::string_view(texts).size() + ...));
    ((out = Copy(texts, out)), ...);
    Advance(out);
  }

 private:
  [[gnu::noinline]] void Grow(std::size_t bytes) { storage_.resize(2 * (size_ + bytes)); }
  [[gnu::always_inline]] static char* Copy(std::string_view text, char* out) {
    if (!text.empty()) std::memcpy(out, text.data(), text.size());
    return out + text.size();
  }

  std::string storage_;  // Only the first `size_` bytes are in use.
  std::size_t size_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_BYTE_BUFFER_H_
