// Finds the traces in a folder, and leaves out those of a run that a later one has replaced.

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <initializer_list>
#include <iterator>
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
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/other_formats.h"
#include "keyway/profiler_plugin/trace_reader/rocprof_reader.h"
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

// Empty if the file cannot be read.
std::string HeadOf(const std::filesystem::path& path) {
  std::string head(std::size_t{64} << 10, '\0');
  std::error_code ignored;
  const ReadOptions options;
  const bool is_read =
      std::filesystem::is_regular_file(path, ignored) && support::Try(nullptr, [&] {
        head.resize(FileSource(path, options).Read(head.data(), head.size()));
      });
  return is_read ? head : "";
}

Marks ReadMarks(const std::filesystem::path& path) {
  // Both formats begin with the top-level keys as JSON. Only devices and warnings come before
  // these.
  std::string head = HeadOf(path);
  head.resize(std::min(head.size(), head.find("\"traceEvents\"")));

  Marks marks;
  marks.is_snapshot = absl::StrContains(head, absl::StrCat("\"", kSnapshotKey, "\": "));
  const std::pair<std::string_view, std::string_view> around_key =
      absl::StrSplit(head, absl::MaxSplits(absl::StrCat("\"", kRunKey, "\": \""), 1));
  const std::vector<std::string_view> parts =
      absl::StrSplit(around_key.second, absl::MaxSplits('/', 2));
  if (parts.size() < 3 || !absl::SimpleAtoi(parts[0], &marks.run_start_ns)) return marks;
  const std::string written_as(parts[2].substr(0, parts[2].find("\", \"")));
  for (int age = 0; age <= kOldestPart; ++age) {
    if (absl::StrCat("\"", PartOfAge(written_as, age), "\"") ==
        support::JsonString(path.filename().native()))
      marks.first_name = path.parent_path() / parts[1];
  }
  return marks;
}

bool WasWrittenBefore(const std::string& path, std::int64_t ns) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 &&
         std::pair<std::int64_t, std::int64_t>(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) <
             std::pair(ns / 1'000'000'000, ns % 1'000'000'000);
}

void WarnOf(const std::vector<std::string>& files, std::string_view text,
            std::vector<std::string>& warnings) {
  if (!files.empty())
    warnings.push_back(absl::StrCat(files.size(), " file(s), such as ", files[0], ", ", text));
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
  WarnOf(replaced, "are left out, because they remain from an earlier run.", warnings);
  WarnOf(of_other_runs, "are of another run than the latest, and are added to it.", warnings);
  WarnOf(snapshots, "are snapshots. An event that is also in another file is counted twice.",
         warnings);
  return kept;
}

bool EndsWithAny(std::string_view name, std::initializer_list<std::string_view> suffixes) {
  return std::any_of(suffixes.begin(), suffixes.end(),
                     [name](auto suffix) { return absl::EndsWithIgnoreCase(name, suffix); });
}

bool MayBeATrace(std::string_view name) { return EndsWithAny(name, {".json", ".gz", ".pftrace"}); }

// A log folder has other JSON too, such as a configuration. A damaged trace may still have its
// name.
bool SeemsATrace(const std::filesystem::path& path) {
  if (absl::StrContainsIgnoreCase(path.filename().native(), "trace.") ||
      EndsWithAny(path.native(), {".pftrace"}))
    return true;
  const std::string head = HeadOf(path);
  constexpr std::string_view kKeys[] = {"\"traceEvents\"",     "\"ph\"",     "\"deviceProperties\"",
                                        "\"distributedInfo\"", "\"keyway\"", kRocprofKey};
  return std::any_of(std::begin(kKeys), std::end(kKeys),
                     [&head](std::string_view key) { return absl::StrContains(head, key); });
}

// The files whose names pass `is_wanted`, in `folder` or with `is_deep` anywhere below it. Hidden
// ones are left out, and links to folders are not followed.
std::vector<std::string> List(const std::string& folder, bool is_deep,
                              bool (*is_wanted)(std::string_view)) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                              error);
       entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!is_deep || name[0] == '.') entry.disable_recursion_pending();
    if (name[0] != '.' && is_wanted(name) && !entry->is_directory(error))
      files.push_back(entry->path());
  }
  return files;
}

// XLA's profiler makes a folder for each run, named by its time, in plugins/profile. JAX may put a
// second copy of the trace there, for Perfetto.
void KeepLatestOfXla(std::vector<std::string>& files, std::vector<std::string>& warnings) {
  const auto run_of = [](const std::string& file) {
    return std::filesystem::path(file).parent_path();
  };
  std::map<std::filesystem::path, std::filesystem::path> latest;
  std::map<std::filesystem::path, int> counts;
  for (const std::string& file : files) {
    ++counts[run_of(file)];
    const std::filesystem::path runs = run_of(file).parent_path();
    if (absl::EndsWith(runs.native(), "plugins/profile"))
      latest[runs] = std::max(latest[runs], run_of(file));
  }
  std::vector<std::string> kept;
  std::vector<std::string> earlier;
  for (const std::string& file : files) {
    if (absl::EndsWith(file, "/perfetto_trace.json.gz") && counts[run_of(file)] > 1) continue;
    const auto found = latest.find(run_of(file).parent_path());
    (found == latest.end() || found->second == run_of(file) ? kept : earlier).push_back(file);
  }
  WarnOf(earlier, "are left out, because they are of an earlier run.", warnings);
  files = std::move(kept);
}

// A folder's own traces or, if it has none, those below it. Other files are taken last, for the
// error about them.
std::vector<std::string> FilesInFolder(const std::string& folder,
                                       std::vector<std::string>& warnings) {
  std::vector<std::string> files = List(folder, false, &MayBeATrace);
  const bool is_deep = std::none_of(files.begin(), files.end(), &SeemsATrace);
  if (is_deep) files = List(folder, true, &MayBeATrace);
  // Beside a folder's own traces, what is not even JSON is taken for a damaged one.
  const auto is_wanted = [is_deep](const std::string& file) {
    return SeemsATrace(file) || (!is_deep && !absl::StartsWith(HeadOf(file), "{"));
  };
  std::sort(files.begin(), files.end());
  if (const auto others = std::stable_partition(files.begin(), files.end(), is_wanted);
      others != files.begin()) {
    WarnOf({others, files.end()}, "are left out, because they do not begin as a trace does.",
           warnings);
    files.erase(others, files.end());
  }
  if (files.empty())
    files =
        List(folder, true, [](std::string_view name) { return !AdviceForFormat(name).empty(); });
  if (files.empty()) {
    throw Error(absl::StrCat("keyway: the folder '", support::Printable(folder),
                             "' has no readable .json, .gz or .pftrace file."));
  }
  // Sort numbers by value, so that rank2 comes before rank10. The order matters because a file that
  // names no rank gets its position in the list.
  std::sort(files.begin(), files.end(), [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  KeepLatestOfXla(files, warnings);
  return files;
}

}  // namespace

TraceFiles FindTraceFiles(const std::vector<std::string>& paths) {
  TraceFiles found;
  for (const std::string& path : paths) {
    std::error_code ignored;
    std::vector<std::string> files = {path};
    if (path != "-" && std::filesystem::is_directory(path, ignored))
      files = FilesInFolder(path, found.warnings);
    if (files.size() > 1) files = OfLatestRuns(std::move(files), found.warnings);
    found.paths.insert(found.paths.end(), files.begin(), files.end());
  }
  return found;
}

}  // namespace keyway::profiler::internal
