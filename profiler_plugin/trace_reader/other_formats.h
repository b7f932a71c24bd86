#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_OTHER_FORMATS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_OTHER_FORMATS_H_

#include <string_view>

namespace keyway::profiler::internal {

// If a file's name is that of a profiler's format which keyway cannot read, says what it is and how
// to convert it. Otherwise empty.
std::string_view AdviceForFormat(std::string_view name);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_OTHER_FORMATS_H_
