#include "keyway/profiler_plugin/trace_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace internal {
namespace {

std::vector<std::string> FilesOf(const std::string& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    const bool is_trace = absl::EndsWithIgnoreCase(name, ".json") ||
                          absl::EndsWithIgnoreCase(name, ".gz") ||
                          absl::EndsWithIgnoreCase(name, ".pftrace");
    if (is_trace && name[0] != '.' && !entry.is_directory(error)) files.push_back(entry.path());
  }
  if (files.empty()) {
    throw Error(absl::StrCat("keyway: the folder '", support::Printable(path),
                             "' has no readable .json, .gz or .pftrace file."));
  }
  // Sort numbers by value, so that rank2 comes before rank10. The order matters because a file that
  // names no rank gets its position in the list.
  std::sort(files.begin(), files.end(), [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return files;
}

}  // namespace

std::vector<std::string> TraceFiles(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    for (std::string& file : FilesOf(path)) files.push_back(std::move(file));
  }
  return files;
}

void ReadTraceFiles(const std::vector<std::string>& files, const ReadOptions& options,
                    ProfileData& data, LeftOut* left_out) {
  TwinCheck twins;
  int place = 0;
  for (const std::string& file : files) {
    const std::size_t hash = ReadTraceFile(file, place++, options, data, left_out);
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
  internal::ReadTraceFiles(internal::TraceFiles(paths), options, *data);
  return internal::ProfileData::Finish(std::move(data));
}

bool TryReadChromeTraces(const std::vector<std::string>& paths, Profile* profile,
                         std::string* error, const ReadOptions& options) noexcept {
  return support::Try(error, [&] { *profile = ReadChromeTraces(paths, options); });
}

}  // namespace keyway::profiler
