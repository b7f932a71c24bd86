// keyway-trace: explanations, tables, differences, flame graphs and reports from traces, and a look
// inside running processes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <map>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/diff.h"
#include "keyway/profiler_plugin/analysis/job.h"
#include "keyway/profiler_plugin/analysis/places.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/cli/command_line.h"
#include "keyway/profiler_plugin/cli/convert.h"
#include "keyway/profiler_plugin/cli/live_commands.h"
#include "keyway/profiler_plugin/cli/read_each.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/findings.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/report/report.h"
#include "keyway/profiler_plugin/output/tables/device_table.h"
#include "keyway/profiler_plugin/output/tables/diff_table.h"
#include "keyway/profiler_plugin/output/tables/folded_stacks.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"
#include "keyway/support/users_folder.h"

namespace keyway::profiler::cli {
namespace {

using support::Printable;
using Paths = std::vector<std::string>;
using Warnings = std::vector<std::string>;

SummaryOptions Grouping(const CommandLine& line) {
  SummaryOptions options;
  options.torch_compatible = line.torch_compatible;
  const std::map<std::string_view, bool*> switches = {
      {"overload", &options.group_by_overload}, {"backend", &options.group_by_backend},
      {"shapes", &options.group_by_shapes},     {"graph", &options.group_by_graph},
      {"thread", &options.group_by_thread},     {"line", &options.group_by_line},
      {"module", &options.group_by_module},     {"label", &options.group_by_label},
      {"dtype", &options.group_by_dtype},       {"rank", &options.group_by_rank}};
  for (const std::string_view item : absl::StrSplit(line.group_by, ',')) {
    std::string_view word = item;
    if (const auto found = switches.find(word); found != switches.end()) {
      *found->second = true;
    } else if (word == "stack") {
      options.group_by_stack = 5;
    } else if (word != "name" &&
               !(absl::ConsumePrefix(&word, "stack:") &&
                 absl::SimpleAtoi(word, &options.group_by_stack) && options.group_by_stack > 0)) {
      FailUsage(absl::StrCat("cannot group by '", Printable(item), "'"));
    }
  }
  return options;
}

Summary ReadSummary(const CommandLine& line, const Paths& paths) {
  const SummaryOptions grouping = Grouping(line);
  const bool with_details = grouping.group_by_shapes || grouping.group_by_stack > 0 ||
                            internal::Places::AreWanted(grouping);
  Summary sum;
  std::vector<internal::SummaryAccess::Span> spans;
  const Warnings warnings = ReadEach(paths, with_details, line.jobs, [&](auto& file, int place) {
    Digested digested;
    Summary own = internal::SummarizeTraceFile(file, place, grouping, digested.hash);
    digested.warnings = internal::SummaryAccess::Warnings(own);
    digested.add = [&sum, &spans, own = std::move(own)] {
      sum += own;
      spans.push_back(internal::SummaryAccess::SpanOf(own));
    };
    return digested;
  });
  internal::SummaryAccess::CountWallTimeOnce(std::move(spans), sum);
  internal::SummaryAccess::Warnings(sum) = warnings;
  for (const auto& [is_wanted, field, advice] :
       {std::tuple(grouping.group_by_line, &FunctionEvent::line, "line. Record Python stacks."),
        {grouping.group_by_module, &FunctionEvent::module,
         "module. Record with_modules, or with Python stacks in torch.profiler."},
        {grouping.group_by_dtype, &FunctionEvent::dtype, "dtype. Record shapes."}}) {
    const auto has_it = [member = field](const FunctionEvent& row) {
      return !(row.*member).empty();
    };
    if (is_wanted && std::none_of(sum.rows().begin(), sum.rows().end(), has_it))
      internal::SummaryAccess::Warnings(sum).push_back(absl::StrCat("No event has a ", advice));
  }
  return sum;
}

void AddStacks(const internal::FoldedStacks& more, internal::FoldedStacks& stacks) {
  for (const auto& [path, ns] : more) stacks[path] += ns;
}

// What a command prints, and the status that the program exits with.
struct Output {
  std::string text;
  std::string notes = {};  // For standard error, where `text` has no place for them.
  int exit_status = 0;
};

Output Summarize(const CommandLine& line) {
  FormatOptions options{line.sort_by, line.limit, line.name_width, line.percentiles};
  if (!options.sort_by.empty()) Summary().SortBy(options.sort_by);  // Fails before the long read.
  const Summary summary = ReadSummary(line, line.paths);
  if (options.sort_by.empty()) {
    options.sort_by = summary.self_device_us() > 0 ? "self_device_us" : "self_cpu_us";
  }
  if (line.format == "csv")
    return {FormatCsv(summary, options), internal::FormatWarnings(summary.warnings())};
  return {line.format == "table" ? FormatTable(summary, options) : FormatJson(summary, options)};
}

Output Difference(const CommandLine& line) {
  if (line.paths.size() != 2) FailUsage("diff takes two traces");
  const internal::DiffOptions options{line.threshold, line.min_us};
  if (!(options.threshold_percent.value_or(0) >= 0 && options.min_us.value_or(0) >= 0)) {
    FailUsage("--threshold and --min-us must be 0 or more");
  }
  const Summary before = ReadSummary(line, {line.paths[0]});
  const internal::Diff diff =
      internal::Compare(before, ReadSummary(line, {line.paths[1]}), options);
  const int limit = line.limit.value_or(100);
  return {FormatDiff(diff, limit < 0 ? SIZE_MAX : static_cast<std::size_t>(limit), line.name_width),
          "", diff.count_over_threshold > 0 ? 1 : 0};
}

Output Flame(const CommandLine& line) {
  const StackMetric metric = line.device ? StackMetric::kDeviceTime : StackMetric::kSelfCpuTime;
  internal::FoldedStacks stacks;
  const Warnings warnings = ReadEach(
      line.paths, /*with_details=*/true, line.jobs, OfProfile([&](const Profile& profile) {
        return [&stacks, own = internal::FoldStacks(profile, metric)] { AddStacks(own, stacks); };
      }));
  return {internal::FormatLines(stacks), internal::FormatWarnings(warnings)};
}

Output Devices(const CommandLine& line) {
  std::vector<DeviceTime> rows;
  const Warnings warnings = ReadEach(
      line.paths, /*with_details=*/false, line.jobs, OfProfile([&](const Profile& profile) {
        return [&rows, own = DeviceTimes(profile)] { internal::AddDeviceTimes(own, rows); };
      }));
  if (line.format == "json") return {internal::FormatDeviceJson(rows, warnings)};
  if (line.format == "csv")
    return {internal::FormatDeviceCsv(rows), internal::FormatWarnings(warnings)};
  return {internal::FormatDeviceTable(rows) + internal::FormatWarnings(warnings)};
}

// Reads the traces one at a time, and returns their explanation. `also` makes more of each, as
// OfProfile's function does.
template <class Also>
Explanation ReadExplanation(const CommandLine& line, std::vector<internal::Account>& accounts,
                            Also also) {
  Summary sum;
  const auto digest = [&](const Profile& profile) {
    return [&, summary = KeyAverages(profile), own = internal::AccountsOf(profile),
            add_more = also(profile)] {
      sum += summary;
      for (const internal::Account& each : own) AddAccount(each, accounts);
      add_more();
    };
  };
  const Warnings warnings =
      ReadEach(line.paths, /*with_details=*/true, line.jobs, OfProfile(digest));
  internal::SummaryAccess::Warnings(sum) = warnings;
  return ExplainAccounts(accounts, std::move(sum));
}

Output ExplainTraces(const CommandLine& line) {
  std::vector<internal::Account> accounts;
  const Explanation explanation =
      ReadExplanation(line, accounts, [](const Profile& /*profile*/) { return [] {}; });
  return {line.format == "json" ? FormatExplanationJson(explanation)
                                : FormatExplanation(explanation)};
}

Output WriteReport(const CommandLine& line) {
  RefuseToReplaceInput(internal::FindTraceFiles(line.paths).paths, line.output);
  // A page that cannot be written fails before the long read.
  std::optional<internal::OutputFile> file;
  if (!line.output.empty()) file.emplace(line.output);
  internal::Report all;
  std::vector<internal::Account> accounts;
  all.explanation = ReadExplanation(line, accounts, [&all](const Profile& profile) {
    return [&all, cpu = internal::FoldStacks(profile, StackMetric::kSelfCpuTime),
            device = internal::FoldStacks(profile, StackMetric::kDeviceTime),
            steps = internal::StepTimesOf(profile), devices = DeviceTimes(profile)] {
      AddStacks(cpu, all.cpu_stacks);
      AddStacks(device, all.device_stacks);
      internal::AddStepTimes(steps, all.steps);
      internal::AddDeviceTimes(devices, all.devices);
    };
  });
  if (const internal::Account* const lead = LeadOf(accounts)) all.TakeFrom(*lead);
  const std::string page = FormatReport(absl::StrJoin(line.paths, ", "), all);
  if (!file) return {page};
  file->Write(page);
  file->Commit();
  return {};
}

Output ConvertTrace(const CommandLine& line) {
  if (line.paths.size() != 2) FailUsage("convert takes a trace, and the name of the new one");
  try {
    return {"", Convert(line.paths[0], line.paths[1], line.steps, line.time_ms)};
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(line.paths[0]);
  }
}

Output Execute(const CommandLine& line) {
  switch (line.command) {
    case Command::kExplain:
      return ExplainTraces(line);
    case Command::kSummary:
      return Summarize(line);
    case Command::kDiff:
      return Difference(line);
    case Command::kFlame:
      return Flame(line);
    case Command::kDevices:
      return Devices(line);
    case Command::kReport:
      return WriteReport(line);
    case Command::kConvert:
      return ConvertTrace(line);
    case Command::kTop:
      ShowTop(line);
      return {};
    case Command::kDump:
      return {DumpProcesses(line)};
    case Command::kRecord:
      return {"", RecordProcess(line)};
    case Command::kHelp:
      break;
  }
  return {line.help};
}

int Run(const std::vector<std::string>& words) {
  const Output output = Execute(ParseCommandLine(words));
  std::cerr << output.notes;
  if (!(std::cout << output.text << std::flush)) {
    throw Error("keyway-trace: cannot write the output.");
  }
  return output.exit_status;
}

}  // namespace
}  // namespace keyway::profiler::cli

int main(int argc, char** argv) {
  try {
    keyway::support::ReturnToUsersFolder("keyway-trace");
    return keyway::profiler::cli::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}
