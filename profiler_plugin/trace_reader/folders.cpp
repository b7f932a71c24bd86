// Finds the traces in a folder, and leaves out those of a run that a later one has replaced.

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/profiler_plugin/trace_reader/byte_source.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
namespace {

// What the start of a file says about it. See run_mark.h.
struct Marks {
  std::int64_t run_start_ns = 0;
  std::string first_name;  // Empty if the file has no mark, or has been renamed since.
  bool is_snapshot = false;
};

Marks ReadMarks(const std::filesystem::path& path) {
  // Both formats begin with the top-level keys as JSON. Only devices and warnings come before
  // these.
  std::string head(std::size_t{64} << 10, '\0');
  std::error_code ignored;
  const ReadOptions options;
  // A file that cannot be read is reported when its turn comes.
  if (!std::filesystem::is_regular_file(path, ignored) || !support::Try(nullptr, [&] {
        head.resize(FileSource(path, options).Read(head.data(), head.size()));
      }))
    return {};
  head.resize(std::min(head.size(), head.find("\"traceEvents\"")));

  Marks marks;
  marks.is_snapshot = absl::StrContains(head, absl::StrCat("\"", kSnapshotKey, "\": "));
  const std::pair<std::string_view, std::string_view> around_key =
      absl::StrSplit(head, absl::MaxSplits(absl::StrCat("\"", kRunKey, "\": \""), 1));
  const std::vector<std::string_view> parts =
      absl::StrSplit(around_key.second, absl::MaxSplits('/', 2));
  if (parts.size() == 3 && absl::SimpleAtoi(parts[0], &marks.run_start_ns) &&
      absl::StartsWith(parts[2], support::JsonString(path.filename().native()).substr(1)))
    marks.first_name = parts[1];
  return marks;
}

bool WasWrittenBefore(const std::string& path, std::int64_t ns) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 &&
         std::pair<std::int64_t, std::int64_t>(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) <
             std::pair(ns / 1'000'000'000, ns % 1'000'000'000);
}

// A run replaces the first process's file of the run before it, but not the other processes' files,
// which have process ids in their names.
std::vector<std::string> OfLatestRuns(std::vector<std::string> files,
                                      std::vector<std::string>& warnings) {
  std::vector<Marks> marks;
  std::map<std::string, std::int64_t> latest_starts;
  for (const std::string& file : files) {
    const Marks& own = marks.emplace_back(ReadMarks(file));
    std::int64_t& latest = latest_starts[own.first_name];
    if (!own.first_name.empty()) latest = std::max(latest, own.run_start_ns);
  }
  std::vector<std::string> kept;
  std::vector<std::string> replaced;
  std::vector<std::string> of_other_runs;
  std::vector<std::string> snapshots;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::int64_t latest = latest_starts[marks[i].first_name];
    const bool is_earlier = !marks[i].first_name.empty() && marks[i].run_start_ns < latest;
    const bool is_replaced = is_earlier && WasWrittenBefore(files[i], latest);
    if (is_earlier && !is_replaced) of_other_runs.push_back(files[i]);
    if (marks[i].is_snapshot) snapshots.push_back(files[i]);
    (is_replaced ? replaced : kept).push_back(std::move(files[i]));
  }
  const auto warn = [&warnings](const std::vector<std::string>& some, std::string_view text) {
    if (!some.empty())
      warnings.push_back(absl::StrCat(some.size(), " file(s), such as ", some[0], ", ", text));
  };
  warn(replaced, "are left out, because they remain from an earlier run.");
  warn(of_other_runs, "are of another run than the latest, and are added to it.");
  warn(snapshots, "are snapshots. An event that is also in another file is counted twice.");
  return kept;
}

std::vector<std::string> FilesInFolder(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const bool is_trace = absl::EndsWithIgnoreCase(name, ".json") ||
                          absl::EndsWithIgnoreCase(name, ".gz") ||
                          absl::EndsWithIgnoreCase(name, ".pftrace");
    if (is_trace && name[0] != '.' && !entry.is_directory(error)) files.push_back(entry.path());
  }
  if (files.empty()) {
    throw Error(absl::StrCat("keyway: the folder '", support::Printable(folder),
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

TraceFiles FindTraceFiles(const std::vector<std::string>& paths) {
  TraceFiles found;
  for (const std::string& path : paths) {
    std::error_code ignored;
    std::vector<std::string> files = {path};
    if (path != "-" && std::filesystem::is_directory(path, ignored)) files = FilesInFolder(path);
    if (files.size() > 1) files = OfLatestRuns(std::move(files), found.warnings);
    found.paths.insert(found.paths.end(), files.begin(), files.end());
  }
  return found;
}

}  // namespace keyway::profiler::internal
