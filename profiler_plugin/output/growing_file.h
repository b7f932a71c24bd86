// The file that a streaming session writes to.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_

#include <sys/types.h>

#include <string>
#include <string_view>

namespace keyway::profiler::internal {

// A file that is written in batches, and can be read between them. If a batch fails, as on a full
// disk, the file is truncated to where that batch began, so that later batches can still be added.
class GrowingFile {
 public:
  // Creates the file, or truncates an existing one. Throws Error on failure.
  explicit GrowingFile(const std::string& path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile();

  // Appends to the current batch. Does nothing once a write in this batch has failed.
  void Write(std::string_view bytes);

  // Ends the batch. Returns 0 on success. If a write failed, it discards the batch and returns that
  // write's errno value.
  int Commit();
  // Ends the batch and discards it.
  void Abandon();

 private:
  int fd_;
  off_t committed_ = 0;  // The file's size after the last successful batch.
  off_t written_ = 0;    // The size that the file will have if the current batch succeeds.
  int error_ = 0;
  // Set if a failed batch could not be truncated away, as in a pipe. All later batches then fail,
  // because a reader could not parse anything after the partial batch.
  bool is_torn_ = false;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_
