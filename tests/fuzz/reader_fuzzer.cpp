// Whatever is read must go through every summary and format, and export as a trace that reads back
// with the same events.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <tuple>

#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/trace_reader.h"

namespace {

namespace kp = keyway::profiler;

// Parents are left out, since either of two events with equal times could be the other's. So are
// the bytes of a name that are not ASCII, since an export mends invalid UTF-8.
auto EventsOf(const kp::Profile& profile) {
  std::multiset<std::tuple<kp::EventKind, std::string, std::int64_t>> events;
  for (const kp::KinetoEvent event : profile.events()) {
    std::string name(event.name());
    name.erase(std::remove_if(name.begin(), name.end(), [](unsigned char c) { return c > 127; }),
               name.end());
    events.emplace(event.kind(), name, event.duration_ns());
  }
  return events;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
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
    if (EventsOf(kp::ReadChromeTrace(stem + ending)) != EventsOf(profile)) std::abort();
    std::filesystem::remove(stem + ending);
  }
  return 0;
}
