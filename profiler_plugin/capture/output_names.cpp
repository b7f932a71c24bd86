#include "keyway/profiler_plugin/capture/output_names.h"

#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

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

}  // namespace keyway::profiler::internal
