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

  // Writes the rest, and then nothing more. The profile has no events, but says what was lost.
  Profile Finish();

 private:
  class File;

  // This process's own. A forked child gets a new one, since its copy may be half changed.
  File& OwnFile();

  Recording& recording_;
  const std::string pattern_;
  const bool with_flops_;
  std::unique_ptr<File> file_;
  pid_t owner_;
  support::Bell bell_;
  std::optional<support::HelperThread> thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_STREAMER_H_
