#include "keyway/profiler_plugin/cli/command_line.h"

#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {
namespace {

using support::Printable;

// Adds an option that takes a value.
template <class T>
CLI::Option* AddOption(CLI::App& command, const std::string& name, const std::string& value_name,
                       T& value, const std::string& help) {
  return command.add_option(name, value, help)->option_text(value_name);
}

void AddFormat(CLI::App& command, CommandLine& line) {
  AddOption(command, "--format", "table|csv|json", line.format, "By default a table")
      ->check(CLI::IsMember({"table", "csv", "json"}));
}

void AddRowOptions(CLI::App& command, CommandLine& line) {
  command.add_flag("--torch-compatible", line.torch_compatible, "Follow PyTorch's rules");
  AddOption(command, "--limit", "N", line.limit,
            "Rows: by default 100 in a table, and all otherwise. -1 is all");
  AddOption(command, "--name-width", "N", line.name_width, "In a table. By default 55");
}

void AddCommands(CLI::App& app, CommandLine& line) {
  const auto add = [&](Command which, const char* name, const char* help,
                       const char* paths_help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.callback([&line, which] { line.command = which; });
    command.add_option(which >= Command::kTop ? "PID" : "FILE", line.paths, paths_help)->take_all();
    if (which < Command::kConvert)
      AddOption(command, "--jobs", "N", line.jobs, "Files to read at once. By default 2");
    return command;
  };
  const char* const traces = "Traces, plain or gzipped; folders of them; or - for standard input";

  AddOption(add(Command::kExplain, "explain", "Where the time went, and what to change", traces),
            "--format", "text|json", line.format, "By default one screen of text")
      ->check(CLI::IsMember({"text", "json"}));

  CLI::App& summary = add(Command::kSummary, "summary", "The profiler's table", traces);
  AddFormat(summary, line);
  AddRowOptions(summary, line);
  AddOption(summary, "--group-by", "LIST", line.group_by,
            "Any of name, line, module, label, dtype, rank, overload, backend, shapes, graph, "
            "thread, stack and stack:N");
  AddOption(summary, "--sort-by", "COLUMN", line.sort_by,
            "A column of the CSV. By default the self time");
  summary.add_flag("--percentiles", line.percentiles,
                   "In a table, also the minimum, p50, p90, p99 and maximum");

  CLI::App& diff = add(Command::kDiff, "diff", "What got slower or faster, appeared or vanished",
                       "Two traces: before, and after");
  AddRowOptions(diff, line);
  AddOption(diff, "--threshold", "PERCENT", line.threshold,
            "Exit with 1 if a total or a row is this much slower, or a row is new");
  AddOption(diff, "--min-us", "N", line.min_us,
            "Ignore changes smaller than this. By default a row must add 1% of the total to fail");

  add(Command::kFlame, "flame", "Folded stacks, in nanoseconds of self CPU time", traces)
      .add_flag("--device", line.device, "Of device time instead");

  AddFormat(add(Command::kDevices, "devices",
                "Each device's busy, idle, compute and communication time", traces),
            line);

  AddOption(add(Command::kReport, "report", "One HTML page with all of these", traces), "--output",
            "PAGE.html", line.output, "By default, standard output");

  CLI::App& convert = add(Command::kConvert, "convert", "Another format, or a part of a trace",
                          "A trace, and a new name in .json, .json.gz or .pftrace");
  AddOption(convert, "--steps", "FIRST-LAST", line.steps, "Only these steps");
  AddOption(convert, "--time-ms", "FROM-TO", line.time_ms,
            "Only these milliseconds from the start");

  const char* const process = "A process under python -m keyway, or with KEYWAY_PROFILE=attach";
  add(Command::kTop, "top", "A running process's phases and operators, each second", process)
      .add_flag("--once", line.once, "Print one second, and exit");
  add(Command::kDump, "dump", "Where each thread is now, and which rank the others wait for",
      "Such processes, or their launcher");
  CLI::App& record = add(Command::kRecord, "record", "A trace of a running process", process);
  AddOption(record, "--seconds", "N", line.seconds, "By default 5");
  AddOption(record, "--output", "FILE", line.output, "A name in .json, .json.gz or .pftrace");
  record.add_flag("--shapes", line.shapes, "With the operators' inputs");
  record.add_flag("--stack", line.stack, "With stacks");
  AddOption(record, "--device", "cuda", line.recorded_device, "With the GPU")
      ->check(CLI::IsMember({"cuda"}));
}

}  // namespace

CommandLine ParseCommandLine(const std::vector<std::string>& words) {
  // An unset shell variable leaves an empty value. CLI11 would go on to take the next word, so that
  // `report --output= a.json b.json` would replace a.json.
  const auto separator = std::find(words.begin(), words.end(), "--");
  std::vector<std::string> parsed(words.begin(), separator);
  for (const std::string& word : parsed) {
    if (word.empty()) FailUsage("an argument is empty");
    if (absl::StartsWith(word, "--") && word.find('=') == word.size() - 1)
      FailUsage(absl::StrCat(Printable(word), " needs a value"));
  }

  CommandLine line;
  CLI::App app("", "keyway-trace");
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);
  AddCommands(app, line);
  app.usage("Usage: keyway-trace COMMAND [OPTIONS] FILE... or PID...");
  app.footer("keyway-trace COMMAND --help lists a command's options.");
  try {
    std::reverse(parsed.begin(), parsed.end());  // CLI11 reads from the back.
    app.parse(parsed);
  } catch (const CLI::CallForHelp&) {
    line.command = Command::kHelp;
    line.help = absl::StripLeadingAsciiWhitespace(app.help());
    return line;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) FailUsage(Printable(error.what()));
  }
  if (app.get_subcommands().empty())
    FailUsage(
        "the first argument must be explain, summary, diff, flame, devices, report, convert, top, "
        "dump or record");
  // Every word after "--" is a file. CLI11 would take that mark to end the command instead.
  if (separator != words.end()) line.paths.insert(line.paths.end(), separator + 1, words.end());
  if (line.paths.empty())
    FailUsage(line.command >= Command::kTop ? "name a process by its id" : "name a trace to read");
  return line;
}

void FailUsage(const std::string& problem) {
  throw Error(absl::StrCat("keyway-trace: ", problem, ". See keyway-trace --help."));
}

}  // namespace keyway::profiler::cli
