#include "keyway/profiler_plugin/trace_reader/other_formats.h"

#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace keyway::profiler::internal {

std::string_view AdviceForFormat(std::string_view name) {
  constexpr std::string_view kReport =
      "this is a report of Nsight Systems. Run `nsys export --type=sqlite` on it, and nsys2json on "
      "the result";
  constexpr std::string_view kPerfetto =
      "this is not a Perfetto trace that keyway wrote. Convert another tool's with Perfetto's "
      "`traceconv json IN OUT.json`";
  constexpr std::pair<std::string_view, std::string_view> kFormats[] = {
      {".xplane.pb",
       "this is an XPlane file of XLA's profiler. Give the .trace.json.gz that JAX writes beside "
       "it, or convert it to Chrome's JSON with XProf's trace_viewer tool"},
      {".zst", "keyway does not read zstd. Decompress it with `zstd -d`"},
      {".nsys-rep", kReport},
      {".qdrep", kReport},
      {".sqlite",
       "this is a database, as `nsys export` writes. Convert it to Chrome's JSON with nsys2json"},
      {".pftrace", kPerfetto},
      {".perfetto-trace", kPerfetto},
      {".perfetto", kPerfetto}};
  for (const auto& [suffix, advice] : kFormats) {
    if (absl::EndsWithIgnoreCase(absl::StripSuffix(name, ".gz"), suffix)) return advice;
  }
  return {};
}

}  // namespace keyway::profiler::internal
