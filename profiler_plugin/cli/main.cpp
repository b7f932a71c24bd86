// keyway-trace: tables, differences, flame graphs and reports from traces.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/flags/commandlineflag.h"
#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/diff.h"
#include "keyway/profiler_plugin/analysis/job.h"
#include "keyway/profiler_plugin/cli/convert.h"
#include "keyway/profiler_plugin/cli/read_each.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/device_table.h"
#include "keyway/profiler_plugin/output/diff_table.h"
#include "keyway/profiler_plugin/output/folded_stacks.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/report/report.h"
#include "keyway/profiler_plugin/output/text_grid.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"

// A flag's help lists the commands that take it. kUsage has the help for people.
ABSL_FLAG(std::string, format, "table", "summary devices");
ABSL_FLAG(std::vector<std::string>, group_by, {}, "summary");
ABSL_FLAG(std::string, sort_by, "", "summary");
ABSL_FLAG(bool, torch_compatible, false, "summary diff");
ABSL_FLAG(std::optional<int>, limit, std::nullopt, "summary diff");
ABSL_FLAG(std::uint32_t, name_width, 55, "summary diff");
ABSL_FLAG(std::optional<double>, threshold, std::nullopt, "diff");
ABSL_FLAG(double, min_us, 0, "diff");
ABSL_FLAG(bool, device, false, "flame");
ABSL_FLAG(bool, percentiles, false, "summary");
ABSL_FLAG(std::string, output, "", "report");
ABSL_FLAG(std::string, steps, "", "convert");
ABSL_FLAG(std::string, time, "", "convert");
ABSL_FLAG(std::uint16_t, jobs, 2, "summary diff flame devices report");

namespace keyway::profiler::cli {
namespace {

using support::Printable;
using Paths = std::vector<std::string>;

constexpr std::string_view kUsage = R"(Usage:
  keyway-trace summary FILE...    the profiler's table
      --format=table|csv|json
      --torch-compatible          follow PyTorch's rules
      --group-by=LIST             any of name, overload, backend, shapes, graph, thread, stack, stack:N
      --sort-by=COLUMN            a column of the CSV; by default the self time
      --limit=N                   rows; by default 100 in a table, and all otherwise; -1 for all
      --name-width=N              in a table; by default 55
      --percentiles               in a table, also the minimum, p50, p90, p99 and maximum
  keyway-trace diff BEFORE AFTER  what got slower or faster, appeared or vanished
      --threshold=PERCENT         exit with 1 if a total, or a row in both, is this much slower
      --min-us=N                  ignore changes smaller than this
      --torch-compatible, --limit=N, --name-width=N
  keyway-trace flame FILE...      folded stacks, in nanoseconds of self CPU time
      --device                    of device time instead
  keyway-trace devices FILE...    each device's busy, idle, compute and communication time
      --format=table|csv|json
  keyway-trace report FILE...     one HTML page with all of these
      --output=PAGE.html          by default it goes to standard output
  keyway-trace convert IN OUT     OUT ends in .json, .json.gz or .pftrace
      --steps=FIRST-LAST          only these steps
      --time=FROM-TO              only this time, in milliseconds from the start

A FILE is a trace, plain or gzipped; a folder of them; or - for standard input.
--jobs=N reads that many files at once; by default 2. Each needs its own memory.
)";

template <class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw Error(absl::StrCat("keyway-trace: ", parts..., " See keyway-trace --help."));
}

// Sets the flags, and returns the other arguments. Abseil's own parser would not take dashes in a
// flag's name, and would exit with the status that means "slower".
Paths ParseArguments(std::string_view command, const Paths& words) {
  Paths paths;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") return paths.insert(paths.end(), word + 1, words.end()), paths;
    if (*word == "-" || !absl::StartsWith(*word, "-")) {
      paths.push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    const std::string name = word->substr(0, equals);
    absl::CommandLineFlag* const flag =
        absl::FindCommandLineFlag(absl::StrReplaceAll(absl::StripPrefix(name, "--"), {{"-", "_"}}));
    if (flag == nullptr || !absl::StrContains(flag->Help(), command)) {
      Fail(command, " has no option ", Printable(name), ".");
    }
    std::string value = equals != std::string::npos ? word->substr(equals + 1) : "true";
    if (equals == std::string::npos && !flag->IsOfType<bool>()) {
      value = word + 1 != words.end() ? *++word : "";
    }
    std::string error;
    if (value.empty() || !flag->ParseFrom(value, &error)) {
      Fail("'", Printable(value), "' is not a value for ", name, ".");
    }
  }
  return paths;
}

Paths Read(const Paths& paths, bool with_details, const Digest& digest) {
  return ReadEach(paths, with_details, absl::GetFlag(FLAGS_jobs), digest);
}

std::string Format() {
  std::string format = absl::GetFlag(FLAGS_format);
  if (format != "table" && format != "csv" && format != "json")
    Fail("--format must be table, csv or json.");
  return format;
}

SummaryOptions Grouping() {
  SummaryOptions options;
  options.torch_compatible = absl::GetFlag(FLAGS_torch_compatible);
  for (const std::string& item : absl::GetFlag(FLAGS_group_by)) {
    std::string_view word = item;
    if (word == "overload") {
      options.group_by_overload = true;
    } else if (word == "backend") {
      options.group_by_backend = true;
    } else if (word == "shapes") {
      options.group_by_shapes = true;
    } else if (word == "graph") {
      options.group_by_graph = true;
    } else if (word == "thread") {
      options.group_by_thread = true;
    } else if (word == "stack") {
      options.group_by_stack = 5;
    } else if (word != "name" &&
               !(absl::ConsumePrefix(&word, "stack:") &&
                 absl::SimpleAtoi(word, &options.group_by_stack) && options.group_by_stack > 0)) {
      Fail("cannot group by '", Printable(item), "'.");
    }
  }
  return options;
}

Summary ReadSummary(const Paths& paths) {
  const SummaryOptions grouping = Grouping();
  Summary sum;
  internal::SetWarnings(sum, Read(paths, grouping.group_by_shapes || grouping.group_by_stack > 0,
                                  [&](const Profile& profile) {
                                    return [&sum, own = KeyAverages(profile, grouping)] {
                                      sum += own;
                                    };
                                  }));
  return sum;
}

void AddStacks(const internal::FoldedStacks& more, internal::FoldedStacks& stacks) {
  for (const auto& [path, ns] : more) stacks[path] += ns;
}

struct Output {
  std::string text;
  std::string notes = {};  // For standard error, where `text` has no place for them.
  int exit_status = 0;
};

Output Summarize(const Paths& paths) {
  const std::string format = Format();
  FormatOptions options{absl::GetFlag(FLAGS_sort_by), absl::GetFlag(FLAGS_limit),
                        absl::GetFlag(FLAGS_name_width), absl::GetFlag(FLAGS_percentiles)};
  if (!options.sort_by.empty()) Summary().SortBy(options.sort_by);  // Fails before the long read.
  const Summary summary = ReadSummary(paths);
  if (options.sort_by.empty()) {
    options.sort_by = summary.self_device_us() > 0 ? "self_device_us" : "self_cpu_us";
  }
  if (format == "csv")
    return {FormatCsv(summary, options), internal::FormatWarnings(summary.warnings())};
  return {format == "table" ? FormatTable(summary, options) : FormatJson(summary, options)};
}

Output Difference(const Paths& paths) {
  if (paths.size() != 2) Fail("diff takes two traces.");
  const internal::DiffOptions options{absl::GetFlag(FLAGS_threshold), absl::GetFlag(FLAGS_min_us)};
  if (!(options.threshold_percent.value_or(0) >= 0 && options.min_us >= 0)) {
    Fail("--threshold and --min-us must be 0 or more.");
  }
  const Summary before = ReadSummary({paths[0]});
  const internal::Diff diff = internal::Compare(before, ReadSummary({paths[1]}), options);
  const int limit = absl::GetFlag(FLAGS_limit).value_or(100);
  return {FormatDiff(diff, limit < 0 ? SIZE_MAX : static_cast<std::size_t>(limit),
                     absl::GetFlag(FLAGS_name_width)),
          "", diff.count_over_threshold > 0 ? 1 : 0};
}

Output Flame(const Paths& paths) {
  const StackMetric metric =
      absl::GetFlag(FLAGS_device) ? StackMetric::kDeviceTime : StackMetric::kSelfCpuTime;
  internal::FoldedStacks stacks;
  const Paths warnings = Read(paths, true, [&](const Profile& profile) {
    return [&stacks, own = internal::FoldStacks(profile, metric)] { AddStacks(own, stacks); };
  });
  return {internal::FormatLines(stacks), internal::FormatWarnings(warnings)};
}

Output Devices(const Paths& paths) {
  const std::string format = Format();
  std::vector<DeviceTime> rows;
  const Paths warnings = Read(paths, false, [&](const Profile& profile) {
    return [&rows, own = DeviceTimes(profile)] { internal::AddDeviceTimes(own, rows); };
  });
  if (format == "json") return {internal::FormatDeviceJson(rows, warnings)};
  if (format == "csv") return {internal::FormatDeviceCsv(rows), internal::FormatWarnings(warnings)};
  return {internal::FormatDeviceTable(rows) + internal::FormatWarnings(warnings)};
}

Output WriteReport(const Paths& paths) {
  RefuseToReplaceInput(internal::TraceFiles(paths), absl::GetFlag(FLAGS_output));
  // A page that cannot be written fails before the long read.
  std::optional<internal::OutputFile> file;
  if (!absl::GetFlag(FLAGS_output).empty()) file.emplace(absl::GetFlag(FLAGS_output));
  internal::Report all;
  internal::SetWarnings(all.summary, Read(paths, true, [&all](const Profile& profile) {
                          internal::Report own{
                              KeyAverages(profile),
                              internal::FoldStacks(profile, StackMetric::kSelfCpuTime),
                              internal::FoldStacks(profile, StackMetric::kDeviceTime),
                              internal::StepTimesOf(profile), DeviceTimes(profile)};
                          return [&all, own = std::move(own)] {
                            all.summary += own.summary;
                            AddStacks(own.cpu_stacks, all.cpu_stacks);
                            AddStacks(own.device_stacks, all.device_stacks);
                            internal::AddStepTimes(own.steps, all.steps);
                            internal::AddDeviceTimes(own.devices, all.devices);
                          };
                        }));
  const std::string page = FormatReport(absl::StrJoin(paths, ", "), all);
  if (!file) return {page};
  file->Write(page);
  file->Commit();
  return {};
}

Output ConvertTrace(const Paths& paths) {
  if (paths.size() != 2) Fail("convert takes a trace, and the name of the new one.");
  return {"", Convert(paths[0], paths[1], absl::GetFlag(FLAGS_steps), absl::GetFlag(FLAGS_time))};
}

int Run(const Paths& words) {
  if (std::any_of(words.begin(), words.end(),
                  [](const auto& w) { return w == "--help" || w == "-h"; })) {
    std::cout << kUsage;
    return 0;
  }
  const std::string command = words.empty() ? "" : words[0];
  const std::map<std::string, Output (*)(const Paths&)> commands = {
      {"summary", &Summarize}, {"diff", &Difference},    {"flame", &Flame},
      {"devices", &Devices},   {"report", &WriteReport}, {"convert", &ConvertTrace}};
  if (commands.count(command) == 0)
    Fail("the first argument must be summary, diff, flame, devices, report or convert.");
  const Paths paths = ParseArguments(command, {words.begin() + 1, words.end()});
  if (paths.empty()) Fail(command, " needs a trace to read.");

  const Output output = commands.at(command)(paths);
  std::cerr << output.notes;
  if (!(std::cout << output.text << std::flush)) {
    throw Error("keyway-trace: cannot write the output.");
  }
  return output.exit_status;
}

// `bazel run` starts a program among its runfiles, and says where the user was. The variable alone
// proves nothing, since whatever such a program starts inherits it.
void ReturnToUsersFolder() {
  const char* const folder = secure_getenv("BUILD_WORKING_DIRECTORY");
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored);
  if (folder != nullptr && absl::StrContains(here, "/keyway-trace.runfiles/") &&
      chdir(folder) != 0) {
    throw Error("keyway-trace: the folder that it was run from is gone.");
  }
}

}  // namespace
}  // namespace keyway::profiler::cli

int main(int argc, char** argv) {
  try {
    keyway::profiler::cli::ReturnToUsersFolder();
    return keyway::profiler::cli::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}
