// keyway-trace's commands and options. This is the only part that sees the parser, CLI11.

#ifndef KEYWAY_PROFILER_PLUGIN_CLI_COMMAND_LINE_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_COMMAND_LINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace keyway::profiler::cli {

enum class Command : unsigned char {
  kHelp,
  kExplain,
  kSummary,
  kDiff,
  kFlame,
  kDevices,
  kReport,
  kConvert,
  kTop,
  kDump,
  kRecord
};

// What the user asked for. An option that the command does not take keeps its default.
struct CommandLine {
  Command command = Command::kHelp;
  std::string help;                // The text to print for kHelp.
  std::vector<std::string> paths;  // Or the ids of processes.

  std::string format = "table";
  std::string group_by = "name";
  std::string sort_by;
  bool torch_compatible = false;
  bool percentiles = false;
  std::optional<int> limit;
  std::uint32_t name_width = 55;
  std::optional<double> threshold;
  std::optional<double> min_us;
  bool device = false;
  std::string output;
  std::string steps;
  std::string time_ms;
  std::uint16_t jobs = 2;
  bool once = false;
  double seconds = 5;
  bool shapes = false;
  bool stack = false;
  std::string recorded_device;
};

// `words` are the program's arguments, without its name. A mistake throws as FailUsage does.
CommandLine ParseCommandLine(const std::vector<std::string>& words);

// Throws an Error of one line, which gives `problem` and points to --help.
[[noreturn]] void FailUsage(const std::string& problem);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_COMMAND_LINE_H_
