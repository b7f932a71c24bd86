// The files of this folder as text. The build puts each in a string literal, with embed.sh.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_ASSETS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_ASSETS_H_

#include <string_view>

namespace keyway::profiler::internal {

extern const std::string_view kReportHtml;
extern const std::string_view kReportCss;
extern const std::string_view kReportJs;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_REPORT_ASSETS_H_
