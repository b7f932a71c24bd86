// ExportChromeTrace, which lays out a profile and picks the JSON or Perfetto writer by file name.

#include <string>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/try.h"

namespace keyway::profiler {

void internal::WriteTrace(const Profile& profile, const TraceOptions& options, OutputFile& file) {
  const auto& data = ProfileData::Of(profile);
  const TraceLayout layout(data);
  const TracePreamble preamble(data, layout, options);
  const bool is_perfetto = absl::EndsWithIgnoreCase(file.path(), ".pftrace") ||
                           absl::EndsWithIgnoreCase(file.path(), ".pftrace.gz");
  (is_perfetto ? WritePerfettoTrace : WriteJsonTrace)(data, layout, preamble, file);
}

void ExportChromeTrace(const Profile& profile, const std::string& path,
                       const TraceOptions& options) {
  internal::OutputFile file(path);
  internal::WriteTrace(profile, options, file);
  file.Commit();
}

bool TryExportChromeTrace(const Profile& profile, const std::string& path, std::string* error,
                          const TraceOptions& options) noexcept {
  return support::Try(error, [&] { ExportChromeTrace(profile, path, options); });
}

}  // namespace keyway::profiler
