#include "keyway/profiler_plugin/capture/output_names.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

// -1 if it is not set to a number.
int NumberFromEnvironment(const char* variable) {
  const char* const text = secure_getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : -1;
}

}  // namespace

TraceOptions RankFromEnvironment() {
  // torchrun comes first, since it is often started by one of the others.
  for (const auto& [rank_variable, size_variable] :
       {std::pair("RANK", "WORLD_SIZE"),
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_NTASKS"}}) {
    const int rank = NumberFromEnvironment(rank_variable);
    const int size = NumberFromEnvironment(size_variable);
    if (rank >= 0) return {rank, size > rank ? size : 0, {}};
  }
  return {};
}

std::string ExpandOutputName(std::string_view pattern, int rank) {
  return absl::StrReplaceAll(support::ExpandProcessId(pattern), {{"%r", absl::StrCat(rank)}});
}

std::string ExportForThisProcess(const Profile& profile, std::string_view pattern,
                                 std::string_view label) {
  const TraceOptions options = RankFromEnvironment();
  std::string path = absl::StrReplaceAll(ExpandOutputName(pattern, options.rank), {{"%n", label}});
  ExportChromeTrace(profile, path, options);
  return path;
}

void ExportMetricsForThisProcess(const Summary& summary, std::string_view pattern,
                                 MetricLabels labels) {
  const int rank = RankFromEnvironment().rank;
  const auto add = [&](std::string_view mark, const char* label, int value) {
    const auto is_that_label = [label](const auto& given) { return given.first == label; };
    if (absl::StrContains(pattern, mark) &&
        std::none_of(labels.begin(), labels.end(), is_that_label))
      labels.emplace_back(label, absl::StrCat(value));
  };
  add("%r", "rank", rank);
  add("%p", "pid", getpid());
  ExportPrometheus(summary, ExpandOutputName(pattern, rank), labels);
}

}  // namespace keyway::profiler::internal
