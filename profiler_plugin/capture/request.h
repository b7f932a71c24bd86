// The grammar of KEYWAY_PROFILE, which docs/production.md describes.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/session.h"

namespace keyway::profiler::internal {

inline constexpr std::string_view kValidForms =
    "Valid forms: table, stats, metrics=FILE, FILE.json, FILE.json.gz, FILE.pftrace or file=PATH, "
    "and any of shapes, flops, memory, stack, device=cuda, nowait, teardown, stream, "
    "every=SECONDS, max=BYTES, ring, "
    "ring=BYTES, signal=USR1, signal=USR2 and crash, separated by commas.";

inline constexpr std::size_t kDefaultRing = std::size_t{1} << 20;

struct Request {
  Options options;
  bool table = false;
  std::string path;
  int signal = 0;
  bool crash = false;
  bool stream = false;       // To `path`.
  bool stats = false;        // A table from statistics mode.
  std::string metrics;       // The path.
  double every_seconds = 0;  // How often that is written.
};

// Throws Error, with the item that makes no sense.
Request ParseRequest(std::string_view text);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_
