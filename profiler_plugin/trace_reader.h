// Reads traces, keyway's or those of PyTorch and others, into a Profile. It is in
// @keyway//:trace_reader, so that only its users need simdjson. docs/trace-format.md has what it
// accepts, and its limits.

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
  // Called now and then with the bytes read of one file, and its size, or 0 if that is not known.
  std::function<void(const std::string& path, std::uint64_t read, std::uint64_t size)> on_progress;
  // An event with a damaged string or number is always skipped, and counted in a warning. One whose
  // structure is broken is an error unless this is set, since where it ends is then a guess.
  bool skip_broken_events = false;
};

// Reads all of `paths` into one profile. Each is a plain or gzipped file, a folder of those, or "-"
// for standard input. It streams, and so needs memory for the Results alone. Throws Error with the
// file, the cause and the position. Safe on any thread.
Profile ReadChromeTraces(const std::vector<std::string>& paths, const ReadOptions& options = {});

inline Profile ReadChromeTrace(const std::string& path, const ReadOptions& options = {}) {
  return ReadChromeTraces({path}, options);
}

// The same without throwing: returns false, and sets `error` if that is not null.
[[nodiscard]] bool TryReadChromeTraces(const std::vector<std::string>& paths, Profile* profile,
                                       std::string* error,
                                       const ReadOptions& options = {}) noexcept;

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_H_
