// Reads traces written by keyway, PyTorch and other tools into a Profile. The reader is a separate
// target, @keyway//:trace_reader, so that only its users need simdjson. docs/trace-format.md
// describes what it accepts, and its limits.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {

struct ReadOptions {
  // Whether to keep inputs, stacks and kernels' attributes. Without them reading is faster.
  bool with_details = true;
  // Called periodically with the number of bytes read so far from one file, and the file's size.
  // The size is 0 if it is not known.
  std::function<void(const std::string& path, std::uint64_t read, std::uint64_t size)> on_progress;
  // An event with a damaged string or number is always skipped, and counted in a warning. An event
  // with broken brackets or quotes is an error unless this option is set, because the reader can
  // only guess where such an event ends.
  bool skip_broken_events = false;
};

// Reads all of `paths` into one profile. Each path is a plain or gzipped file, a folder of such
// files, or "-" for standard input. The files are streamed, so only the resulting profile has to
// fit in memory. On failure it throws an Error that gives the file, the cause and the position.
// Safe on any thread.
Profile ReadChromeTraces(const std::vector<std::string>& paths, const ReadOptions& options = {});

inline Profile ReadChromeTrace(const std::string& path, const ReadOptions& options = {}) {
  return ReadChromeTraces({path}, options);
}

// Like ReadChromeTraces, but does not throw. On failure it returns false and stores the message in
// `error`, unless `error` is null.
[[nodiscard]] bool TryReadChromeTraces(const std::vector<std::string>& paths, Profile* profile,
                                       std::string* error,
                                       const ReadOptions& options = {}) noexcept;

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_H_
