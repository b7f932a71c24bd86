#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_OUTPUT_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_OUTPUT_FILE_H_

#include <memory>
#include <string>
#include <string_view>

namespace keyway::profiler::internal {

// Throws Error for a path that could not be written, with this errno value.
[[noreturn]] void FailToWrite(std::string_view path, int error);

// A file that appears whole or not at all: it is written without a name, and Commit puts it in its
// place. A device, a pipe or an open descriptor such as /dev/stdout is written directly. A file
// that cannot be replaced, such as a bind mount, is overwritten. A name that ends in ".gz" is
// gzipped. Failures throw.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Without a Commit, leaves nothing behind.
  ~OutputFile();

  // Unbuffered, so give it large pieces.
  void Write(std::string_view bytes);
  void Commit();

 private:
  struct Gzip;

  [[noreturn]] void Fail() const;
  void Open();
  void OpenBesideTarget();
  bool NameTemporary();
  void CopyOverTarget();
  void Deflate(std::string_view bytes, bool last);
  void WriteRaw(std::string_view bytes) const;

  std::string path_;
  std::string target_;     // `path_` with links followed. Empty if it is written directly.
  std::string temporary_;  // Empty while the new file has no name.
  int fd_ = -1;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_OUTPUT_FILE_H_
