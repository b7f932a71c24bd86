// The file that a streaming session writes to.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_GROWING_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_GROWING_FILE_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "keyway/support/own_descriptor.h"

namespace keyway::profiler::internal {

// A file that is written in batches, and can be read between them. If a batch fails, as on a full
// disk, the file is truncated to where that batch began, so that later batches can still be added.
//
// It holds the file's lock, which keeps keyway's other writers away. If the program closes its
// descriptor, it opens the file again.
class GrowingFile {
 public:
  // Creates the file or empties an old one. Returns false, and changes nothing, if the file is in
  // use or was written at or after `keep_since_ns`. Throws Error if it cannot be written.
  bool Create(const std::string& path, std::int64_t keep_since_ns);
  // Goes on with a file whose writer has ended, after its first `size` bytes. Returns false if the
  // file has gone or is shorter.
  bool Continue(const std::string& path, off_t size);
  // Renames the file, as PartOfAge says, and begins a new one under its name. Deletes the oldest
  // parts that would take all of them past `old_bytes`. Returns 0, or else an errno value, in which
  // case it goes on with the same file.
  int Rotate(off_t old_bytes);
  // Deletes the parts that an earlier stream of this name has left.
  void DeleteOldParts() const;
  // Lets go of the file. A forked child calls this on its parent's object, whatever state that is
  // in.
  void Close() noexcept { fd_.Reset(); }

  // The size after the last batch that succeeded.
  off_t size() const { return committed_; }

  // Appends to the current batch. Does nothing once a write in this batch has failed.
  void Write(std::string_view bytes);

  // Ends the batch. Returns 0 on success. If a write failed, it discards the batch and returns that
  // write's errno value.
  int Commit();
  // Ends the batch and discards it.
  void Abandon();

 private:
  // The descriptor, or -1 with errno set.
  int Descriptor();

  std::string path_;
  support::OwnDescriptor fd_;
  bool is_locked_ = false;
  off_t committed_ = 0;  // The file's size after the last successful batch.
  off_t written_ = 0;    // The size that the file will have if the current batch succeeds.
  int error_ = 0;
  // Set if a failed batch could not be truncated away, as in a pipe. All later batches then fail,
  // because a reader could not parse anything after the partial batch.
  bool is_torn_ = false;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_FILES_GROWING_FILE_H_
