#include "keyway/profiler_plugin/trace_reader.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace internal {

void ReadTraceFiles(const TraceFiles& files, const ReadOptions& options, ProfileData& data,
                    LeftOut* left_out, InParts* parts) {
  data.warnings = files.warnings;
  TwinCheck twins;
  int place = 0;
  for (const std::string& file : files.paths) {
    FileSource source(file, options);
    const std::size_t hash = ReadTraceFile(source, place++, data, left_out, parts);
    if (const auto warning = twins.Add(file, hash)) data.warnings.push_back(*warning);
  }
  SeparateSharedIds(data);
}

std::optional<std::string> TwinCheck::Add(const std::string& path, std::size_t hash) {
  const auto [first, is_new] = paths_by_hash_.try_emplace(hash, path);
  if (is_new) return std::nullopt;
  return absl::StrCat(path, " has the same events as ", first->second,
                      ", so they are counted twice.");
}

}  // namespace internal

Profile ReadChromeTraces(const std::vector<std::string>& paths, const ReadOptions& options) {
  auto data = std::make_unique<internal::ProfileData>();
  internal::ReadTraceFiles(internal::FindTraceFiles(paths), options, *data);
  return internal::ProfileData::Finish(std::move(data));
}

bool TryReadChromeTraces(const std::vector<std::string>& paths, Profile* profile,
                         std::string* error, const ReadOptions& options) noexcept {
  return support::Try(error, [&] { *profile = ReadChromeTraces(paths, options); });
}

}  // namespace keyway::profiler
