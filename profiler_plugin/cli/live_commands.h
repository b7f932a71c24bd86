// The commands that look at a running process. Each throws Error on failure.

#ifndef KEYWAY_PROFILER_PLUGIN_CLI_LIVE_COMMANDS_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_LIVE_COMMANDS_H_

#include <string>

#include "keyway/profiler_plugin/cli/command_line.h"

namespace keyway::profiler::cli {

// Prints a screen each second, until the process ends, or just one.
void ShowTop(const CommandLine& line);
std::string DumpProcesses(const CommandLine& line);
// Returns the trace's warnings.
std::string RecordProcess(const CommandLine& line);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_LIVE_COMMANDS_H_
