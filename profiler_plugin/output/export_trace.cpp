// ExportChromeTrace, which picks the JSON or Perfetto writer by file name, and gives it the profile
// whole or in pieces.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_stream.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/try.h"

namespace keyway::profiler {

namespace internal {
namespace {

void ForEachPiece(const ProfileData& undecoded, Recorded::OnPiece write) {
  std::uint64_t next_id = 1;
  bool is_first = true;
  for (const auto& recording : undecoded.recordings) {
    recording->DecodeInPieces(next_id, [&](ProfileData& piece, bool is_last) {
      if (std::exchange(is_first, false)) piece.CopyHeader(undecoded);
      piece.process_name = undecoded.process_name;
      piece.Derive();
      write(piece, is_last);
    });
  }
}

}  // namespace

void WriteTrace(const Profile& profile, const TraceOptions& options, OutputFile& file) {
  WriteTraceAs(absl::EndsWithIgnoreCase(file.path(), ".pftrace") ||
                   absl::EndsWithIgnoreCase(file.path(), ".pftrace.gz"),
               profile, options, file);
}

void WriteTraceAs(bool is_perfetto, const Profile& profile, const TraceOptions& options,
                  OutputFile& file) {
  const ProfileData& undecoded = ProfileData::Undecoded(profile);
  if (!undecoded.IsTooLargeToDecode()) {
    if (is_perfetto) return WritePerfettoTrace(ProfileData::Of(profile), options, file);
    JsonTrace json(options, file);
    json.Write(ProfileData::Of(profile));
    return json.Close();
  }
  std::int64_t first_ns = INT64_MAX;
  for (const auto& recording : undecoded.recordings)
    first_ns = std::min(first_ns, recording->start_ns());
  if (is_perfetto) {
    PerfettoStream stream(first_ns, options, perfetto::kExport);
    return ForEachPiece(undecoded, [&](const ProfileData& piece, bool is_last) {
      stream.Write(piece, is_last, [&file](std::string_view bytes) { file.Write(bytes); });
    });
  }
  JsonTrace json(options, file, first_ns);
  ForEachPiece(undecoded,
               [&json](const ProfileData& piece, bool is_last) { json.Write(piece, is_last); });
  json.Close();
}

}  // namespace internal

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
