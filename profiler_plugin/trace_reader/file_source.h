// The bytes that the trace reader consumes.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_SOURCE_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/trace_reader.h"

struct gzFile_s;

namespace keyway::profiler::internal {

// A plain or gzipped file, or standard input for "-". Every failure throws.
class FileSource {
 public:
  FileSource(std::string path, const ReadOptions& options);

  // Returns the number of bytes written to `out`, which is less than `size` only at the end.
  std::size_t Read(char* out, std::size_t size);

  // Goes back to the start, to read the same bytes again and no more, even if the file has grown.
  // Only for a file whose size is known.
  void Rewind();

  // Returns whether the file starts with `prefix`, and skips the prefix if so. Call it before Read.
  bool TakePrefix(std::string_view prefix);

  // What to call the file in a message.
  std::string name() const;
  const ReadOptions& options() const { return options_; }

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
  std::uint64_t position_ = 0;        // How many uncompressed bytes zlib has returned.
  std::uint64_t limit_ = UINT64_MAX;  // How many it may return.
  std::string put_back_;  // Bytes that TakePrefix read but did not match. Read returns them first.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_SOURCE_H_
