#ifndef KEYWAY_PROFILER_PLUGIN_CLI_CONVERT_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_CONVERT_H_

#include <string>

namespace keyway::profiler::cli {

// Throws unless the name ends as a trace's does.
void CheckFormatOf(const std::string& name);

// `keyway-trace convert`. At most one of the ranges may be given, as "A-B", "A-" or "-B", or for
// steps "A". Returns the warnings, and what the new file lacks.
std::string Convert(const std::string& from, const std::string& to, const std::string& steps,
                    const std::string& milliseconds);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_CONVERT_H_
