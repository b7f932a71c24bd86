#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_

#include <sys/types.h>

#include <string>
#include <string_view>

namespace keyway::profiler::internal {

// A file that is written in batches, and can be read between them. A batch that fails is taken off
// its end again, so that the next one can follow once there is room.
class GrowingFile {
 public:
  // Empties the file, or makes it. Throws Error.
  explicit GrowingFile(const std::string& path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile();

  // Does nothing once this batch has failed.
  void Write(std::string_view bytes);

  // Each ends the batch. The first returns the errno value with which it has failed, or 0.
  int Commit();
  void Abandon();

 private:
  int fd_;
  off_t committed_ = 0;
  off_t written_ = 0;
  int error_ = 0;
  bool is_torn_ = false;  // A batch has failed that could not be taken off, so nothing may follow.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_GROWING_FILE_H_
