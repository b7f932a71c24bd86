// Whatever is read must go through every summary and format, and export as a trace that reads back.

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/trace_reader.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace kp = keyway::profiler;
  static const int kFile = memfd_create("trace", 0);
  const std::string path = "/proc/self/fd/" + std::to_string(kFile);
  if (ftruncate(kFile, 0) != 0 || pwrite(kFile, data, size, 0) < 0) std::abort();
  kp::Profile profile;
  try {
    kp::ReadOptions options;
    options.skip_broken_events = true;
    profile = kp::ReadChromeTrace(path, options);
  } catch (const keyway::Error&) {
    return 0;
  }
  for (const bool torch : {false, true}) {
    kp::Summary summary = kp::KeyAverages(profile, {true, true, true, true, 2, torch});
    summary += summary;
    kp::FormatTable(summary);
    kp::FormatCsv(summary);
    kp::FormatJson(kp::FunctionEvents(profile));
  }
  kp::FormatFoldedStacks(profile);
  kp::DeviceTimes(profile);
  // The name picks the format, so these cannot be the file above.
  const std::string stem =
      std::filesystem::temp_directory_path() / ("fuzz" + std::to_string(getpid()));
  for (const char* ending : {".json", ".pftrace"}) {
    kp::ExportChromeTrace(profile, stem + ending);
    kp::ReadChromeTrace(stem + ending);
    std::filesystem::remove(stem + ending);
  }
  return 0;
}
