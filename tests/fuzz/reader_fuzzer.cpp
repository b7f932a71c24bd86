// Whatever is read must go through every summary and format, and export as a trace that reads back.

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "keyway/dispatcher/error.h"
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
    profile = kp::ReadChromeTrace(path);
  } catch (const keyway::Error&) {
    return 0;
  }
  for (const bool torch : {false, true}) {
    const kp::Summary summary = kp::KeyAverages(profile, {true, true, true, true, 2, torch});
    kp::FormatTable(summary);
    kp::FormatCsv(summary);
    kp::FormatJson(kp::FunctionEvents(profile));
  }
  kp::FormatFoldedStacks(profile);
  if (ftruncate(kFile, 0) != 0) std::abort();
  kp::ExportChromeTrace(profile, path);
  kp::ReadChromeTrace(path);
  return 0;
}
