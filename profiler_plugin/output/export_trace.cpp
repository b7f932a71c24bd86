// ExportChromeTrace, which lays out a profile and picks the JSON or Perfetto writer by file name.

#include <string>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/trace_layout.h"
#include "keyway/profiler_plugin/output/trace_preamble.h"
#include "keyway/profiler_plugin/output/trace_writers.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/try.h"

namespace keyway::profiler {

void ExportChromeTrace(const Profile& profile, const std::string& path,
                       const TraceOptions& options) {
  const auto& data = internal::ProfileData::Of(profile);
  const internal::TraceLayout layout(data);
  const internal::TracePreamble preamble(data, layout, options);
  internal::OutputFile file(path);
  const bool is_perfetto =
      absl::EndsWithIgnoreCase(path, ".pftrace") || absl::EndsWithIgnoreCase(path, ".pftrace.gz");
  (is_perfetto ? internal::WritePerfettoTrace : internal::WriteJsonTrace)(data, layout, preamble,
                                                                          file);
  file.Commit();
}

bool TryExportChromeTrace(const Profile& profile, const std::string& path, std::string* error,
                          const TraceOptions& options) noexcept {
  return support::Try(error, [&] { ExportChromeTrace(profile, path, options); });
}

}  // namespace keyway::profiler
