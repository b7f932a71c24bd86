// The implementation of Options::stream_to.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_STREAMER_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_STREAMER_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/shared_state.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Moves a recording's events to a Perfetto file on a thread of its own: ten times a second, and
// without a pause when it falls behind.
//
// A further process gets a file of its own once it has events. A daemon goes on with its launcher's
// file instead.
class Streamer {
 public:
  // The recording must outlive this. Throws Error if the file cannot be made.
  Streamer(Recording& recording, OutputName name, const Options& options);
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;
  ~Streamer();

  // Writes the last batch. The profile that it returns has no events, but says what was lost.
  Profile Finish();

  // After Finish, the name of this process's file, if it has one.
  const std::optional<OwnName>& file_name() const;

 private:
  class File;

  // How far a file had got after its last whole batch.
  struct Progress {
    off_t size;
    std::uint64_t batch_count;
    std::uint64_t next_id;
  };

  // This process's File. A forked child makes a new one, since the parent's helper thread may have
  // been in the middle of changing the one that the child inherited.
  File& OwnFile();

  Recording& recording_;
  const OutputName name_;
  const bool with_flops_;
  const off_t max_file_bytes_;  // Options::stream_max_bytes.
  Inheritance<Progress> inheritance_;
  std::unique_ptr<File> file_;
  pid_t owner_;  // The process that made `file_`.
  support::Bell bell_;
  std::optional<support::HelperThread> thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_STREAMER_H_
