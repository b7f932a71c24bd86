// The implementation of Options::stream_to.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_STREAMER_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_STREAMER_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Moves a recording's events to a Perfetto file ten times a second, on a thread of its own.
class Streamer {
 public:
  // `pattern` is as for ExpandOutputName. The recording must outlive this.
  // Throws Error if the file cannot be made.
  Streamer(Recording& recording, const std::string& pattern, bool with_flops);
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;
  ~Streamer();

  // Writes the last batch. The profile that it returns has no events, but says what was lost.
  Profile Finish();

 private:
  class File;

  // This process's File. A forked child makes a new one, since the parent's helper thread may have
  // been in the middle of changing the one that the child inherited.
  File& OwnFile();

  Recording& recording_;
  const std::string pattern_;
  const bool with_flops_;
  std::unique_ptr<File> file_;
  pid_t owner_;  // The process that made `file_`.
  support::Bell bell_;
  std::optional<support::HelperThread> thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_STREAMER_H_
