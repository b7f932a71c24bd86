// The grammar of KEYWAY_PROFILE, which docs/capture.md describes.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/session.h"

namespace keyway::profiler::internal {

inline constexpr std::string_view kValidForms =
    "Valid forms: explain, memory, attach, stall=SECONDS, table, stats, sample=PERCENT, "
    "metrics=FILE, json=FILE, FILE.html, FILE.json, FILE.json.gz, FILE.pftrace or file=PATH, and "
    "any of shapes, flops, stack, device=cuda, nowait, teardown, stream, stream=BYTES, "
    "every=SECONDS, names=A|B, buckets=SECONDS|SECONDS, max=BYTES, ring, ring=BYTES, signal=USR1, "
    "signal=USR2 and crash, separated by commas.";

inline constexpr std::size_t kDefaultRing = std::size_t{1} << 20;

// A parsed value of KEYWAY_PROFILE.
struct Request {
  Options options;
  bool explain = false;  // Print the explanation at exit.
  std::string json;      // The file for the explanation as JSON, or empty.
  std::string page;      // The file for the HTML report, or empty.
  bool table = false;    // Print a table at exit.
  std::string path;      // The trace file, or empty.
  int signal = 0;        // The signal that writes a snapshot, or zero.
  bool crash = false;    // Install a CrashReporter.
  bool stream = false;   // Stream the events to `path`.
  bool stats = false;    // Print a table from statistics mode at exit, with percentiles.
  std::string metrics;   // The Prometheus file, or empty.
  MetricOptions metric_options;
  bool attach = false;
  double stall_seconds = 0;
  double sample_percent = 0;  // Zero if statistics are on all the time.
  double every_seconds = 0;   // How often `metrics` is written.
};

// Whether the options ask for more than statistics can give.
bool NeedsEvents(const Options& options);

// Throws an Error that names the invalid item or combination.
Request ParseRequest(std::string_view text);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_REQUEST_H_
