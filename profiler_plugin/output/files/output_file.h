// The file that an export writes to.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_OUTPUT_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_OUTPUT_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "keyway/support/own_descriptor.h"

namespace keyway::profiler::internal {

// Throws an Error that says `path` could not be written. `error` is the errno value.
[[noreturn]] void FailToWrite(std::string_view path, int error);

// Calls FailToWrite if an OutputFile could not be made at `path`. It changes nothing on the disk.
void CheckWritable(const std::string& path);

// Whether `path` is a device, a pipe or a descriptor such as /dev/stdout. Writing there replaces
// nothing.
bool IsNotAFile(const std::string& path);

// When the file was last written, in nanoseconds since the Unix epoch. It is -1 if there is nothing
// to lose there: no file, or an empty one.
std::int64_t WrittenAtNs(const std::string& path);

// Locks a file against keyway's other writers, for as long as it stays open. Returns false if one
// of them has the lock. On a file system without locks it returns true.
bool TryLockFile(int fd);

// A file that appears complete or not at all. The data goes to a temporary file, which Commit
// renames to the final path. There are two exceptions. A device, a pipe or an open descriptor such
// as /dev/stdout is written directly. A file that cannot be replaced, such as a bind mount, is
// overwritten in place.
//
// The data is gzipped if the name ends in ".gz". Failures throw Error.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Removes the temporary file if Commit has not been called.
  ~OutputFile();

  // Writes are not buffered, so callers should pass large pieces.
  void Write(std::string_view bytes);
  void Commit() { static_cast<void>(CommitUnlessWrittenSince(INT64_MAX)); }
  // Like Commit, but returns false and leaves the file at the path alone if another process has
  // written that at or after `ns`. Of several processes that commit at once, only one succeeds.
  [[nodiscard]] bool CommitUnlessWrittenSince(std::int64_t ns);

  const std::string& path() const { return path_; }

 private:
  struct Gzip;

  [[noreturn]] void Fail() const;
  // Sets `fd_`. On failure it leaves `fd_` empty and the cause in errno.
  void Open();
  // Opens a temporary file in the target's folder. Returns false on failure.
  bool OpenBesideTarget();
  // Gives the temporary file a name if it has none. Returns false on failure.
  bool NameTemporary();
  // Copies the temporary file's contents into the target, for when renaming has failed.
  void CopyOverTarget();
  void Deflate(std::string_view bytes, bool last);
  void WriteRaw(std::string_view bytes) const;

  std::string path_;
  std::string target_;     // `path_` with links followed. Empty when writing directly.
  std::string temporary_;  // The temporary file's name. Empty while it has none.
  support::OwnDescriptor fd_;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_OUTPUT_FILE_H_
