// The bytes that the trace reader consumes, and the file that they come from.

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

  // Returns the number of bytes written to `out`, which is less than `size` only at the end of the
  // stream.
  virtual std::size_t Read(char* out, std::size_t size) = 0;
};

// A plain or gzipped file, or standard input for "-".
class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, const ReadOptions& options);

  std::size_t Read(char* out, std::size_t size) override;

  // Returns whether the file starts with `prefix`, and skips the prefix if so. Call it before Read.
  bool TakePrefix(std::string_view prefix);

  // The size on disk, before any decompression, or 0 if it is not known.
  std::uint64_t file_size() const { return file_size_; }

  // Formats an error message that names the file. `position` counts uncompressed bytes.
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
  std::uint64_t position_ = 0;  // How many uncompressed bytes zlib has returned.
  std::string put_back_;  // Bytes that TakePrefix read but did not match. Read returns them first.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_BYTE_SOURCE_H_
