#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_BYTE_SOURCE_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_BYTE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/trace_reader.h"

struct gzFile_s;

namespace keyway::profiler::internal {

// A stream of bytes. Every failure throws.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Returns how many bytes it gave, which is less than `size` only at the end.
  virtual std::size_t Read(char* out, std::size_t size) = 0;
};

// A plain or gzipped file, or standard input for "-".
class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, const ReadOptions& options);

  std::size_t Read(char* out, std::size_t size) override;

  // Whether the file starts with `prefix`, which is then skipped. Call it before Read.
  bool TakePrefix(std::string_view prefix);

  // Of the file as stored, or 0 if that is not known.
  std::uint64_t file_size() const { return file_size_; }

  // `position` is in the uncompressed bytes.
  std::string ErrorAt(std::uint64_t position, std::string_view problem) const;
  [[noreturn]] void FailCutOff() const;

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  const std::string path_;
  const ReadOptions& options_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::uint64_t file_size_ = 0;
  std::uint64_t position_ = 0;
  std::string put_back_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_BYTE_SOURCE_H_
