// keyway-trace: tables, differences and flame graphs from Kineto traces.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/flags/commandlineflag.h"
#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/diff.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/diff_table.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/support/text.h"

// A flag's help lists the commands that take it. kUsage has the help for people.
ABSL_FLAG(std::string, format, "table", "summary");
ABSL_FLAG(std::vector<std::string>, group_by, {}, "summary");
ABSL_FLAG(std::string, sort_by, "", "summary");
ABSL_FLAG(bool, torch_compatible, false, "summary diff");
ABSL_FLAG(std::optional<int>, limit, std::nullopt, "summary diff");
ABSL_FLAG(std::uint32_t, name_width, 55, "summary diff");
ABSL_FLAG(std::optional<double>, threshold, std::nullopt, "diff");
ABSL_FLAG(double, min_us, 0, "diff");
ABSL_FLAG(bool, device, false, "flame");

namespace keyway::profiler::cli {
namespace {

using support::Printable;
using Paths = std::vector<std::string>;

constexpr std::string_view kUsage = R"(Usage:
  keyway-trace summary FILE...    the profiler's table
      --format=table|csv|json
      --torch-compatible          follow PyTorch's rules
      --group-by=LIST             any of name, overload, shapes, graph, thread, stack, stack:N
      --sort-by=COLUMN            a column of the CSV; by default the self time
      --limit=N                   rows; by default 100 in a table, and all otherwise; -1 for all
      --name-width=N              in a table; by default 55
  keyway-trace diff BEFORE AFTER  what got slower or faster, appeared or vanished
      --threshold=PERCENT         exit with 1 if a total, or a row in both, is this much slower
      --min-us=N                  ignore changes smaller than this
      --torch-compatible, --limit=N, --name-width=N
  keyway-trace flame FILE...      folded stacks, in nanoseconds of self CPU time
      --device                    of device time instead

A FILE is a Kineto trace, plain or gzipped; a folder of them; or - for standard input.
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

// On a terminal, shows how far reading has got once that has taken half a second.
Profile Read(const Paths& paths, bool with_details) {
  absl::Time next = absl::Now() + absl::Milliseconds(500);
  struct Line {
    ~Line() { std::cerr << (is_shown ? "\r\x1b[K" : ""); }
    bool is_shown = false;
  } line;
  ReadOptions options;
  options.with_details = with_details;
  if (isatty(STDERR_FILENO) != 0) {
    options.on_progress = [&](const std::string& path, std::uint64_t read, std::uint64_t size) {
      if (absl::Now() < next) return;
      next = absl::Now() + absl::Milliseconds(100);
      line.is_shown = true;
      std::cerr << "\r\x1b[KReading " << Printable(path.substr(path.rfind('/') + 1, 60)) << ": "
                << (size != 0 ? absl::StrCat(100 * read / size, "%")
                              : absl::StrCat(read >> 20, " MiB"));
    };
  }
  return ReadChromeTraces(paths, options);
}

SummaryOptions Grouping() {
  SummaryOptions options;
  options.torch_compatible = absl::GetFlag(FLAGS_torch_compatible);
  for (const std::string& item : absl::GetFlag(FLAGS_group_by)) {
    std::string_view word = item;
    if (word == "overload") {
      options.group_by_overload = true;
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

std::string Summarize(const Paths& paths) {
  const std::string format = absl::GetFlag(FLAGS_format);
  if (format != "table" && format != "csv" && format != "json") {
    Fail("--format must be table, csv or json.");
  }
  const SummaryOptions grouping = Grouping();
  FormatOptions options{absl::GetFlag(FLAGS_sort_by), absl::GetFlag(FLAGS_limit),
                        absl::GetFlag(FLAGS_name_width)};
  if (!options.sort_by.empty()) Summary().SortBy(options.sort_by);  // Fails before the long read.

  const Summary summary =
      KeyAverages(Read(paths, grouping.group_by_shapes || grouping.group_by_stack > 0), grouping);
  if (options.sort_by.empty()) {
    options.sort_by = summary.self_device_us() > 0 ? "self_device_us" : "self_cpu_us";
  }
  if (format == "table") return FormatTable(summary, options);
  if (format == "json") return FormatJson(summary, options);
  for (const std::string& warning : summary.warnings()) std::cerr << Printable(warning) << "\n";
  return FormatCsv(summary, options);
}

struct Output {
  std::string text;
  int exit_status = 0;
};

Output Difference(const Paths& paths) {
  if (paths.size() != 2) Fail("diff takes two traces.");
  const internal::DiffOptions options{absl::GetFlag(FLAGS_threshold), absl::GetFlag(FLAGS_min_us)};
  if (!(options.threshold_percent.value_or(0) >= 0 && options.min_us >= 0)) {
    Fail("--threshold and --min-us must be 0 or more.");
  }
  const Summary before = KeyAverages(Read({paths[0]}, false), Grouping());
  const internal::Diff diff =
      internal::Compare(before, KeyAverages(Read({paths[1]}, false), Grouping()), options);
  const int limit = absl::GetFlag(FLAGS_limit).value_or(100);
  return {FormatDiff(diff, limit < 0 ? SIZE_MAX : static_cast<std::size_t>(limit),
                     absl::GetFlag(FLAGS_name_width)),
          diff.count_over_threshold > 0 ? 1 : 0};
}

int Run(const Paths& words) {
  if (std::any_of(words.begin(), words.end(),
                  [](const auto& w) { return w == "--help" || w == "-h"; })) {
    std::cout << kUsage;
    return 0;
  }
  const std::string command = words.empty() ? "" : words[0];
  if (command != "summary" && command != "diff" && command != "flame") {
    Fail("the first argument must be summary, diff or flame.");
  }
  const Paths paths = ParseArguments(command, {words.begin() + 1, words.end()});
  if (paths.empty()) Fail(command, " needs a trace to read.");

  Output output;
  if (command == "summary") output.text = Summarize(paths);
  if (command == "diff") output = Difference(paths);
  if (command == "flame") {
    output.text = FormatFoldedStacks(Read(paths, true), absl::GetFlag(FLAGS_device)
                                                            ? StackMetric::kDeviceTime
                                                            : StackMetric::kSelfCpuTime);
  }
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
