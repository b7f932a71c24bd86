#include <sys/types.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/say.h"
#include "keyway/support/settings_lock.h"

namespace keyway::profiler {
namespace internal {
namespace {

const std::int64_t kLoadedAtNs = Origin::Here().start_ns;

// The file that this process last wrote for a name, which it may replace. Use it under
// LockSettings.
std::optional<OwnName>& EarlierExport(const std::string& path) {
  static absl::NoDestructor<std::map<std::pair<pid_t, std::string>, std::optional<OwnName>>> files;
  return (*files)[{getpid(), path}];
}

TraceOptions RankOf(const ExportTarget& target) {
  TraceOptions rank = RankFromEnvironment();
  if (target.rank_and_world_size)
    std::tie(rank.rank, rank.world_size) = *target.rank_and_world_size;
  return rank;
}

using FillExport = absl::FunctionRef<void(OutputFile&, const OutputName&, const OwnName&)>;

void Export(const ExportTarget& target, FillExport fill) {
  const bool is_one_of_many = target.is_child || IsInAJob(RankOf(target));
  Origin origin = Origin::Here();
  origin.start_ns = is_one_of_many ? kLoadedAtNs : INT64_MAX;
  const OutputName name = OutputName::Explicit(target.pattern, origin, RankOf(target));
  const auto fill_named = [&](OutputFile& file, const OwnName& own) { fill(file, name, own); };
  if (!is_one_of_many) return static_cast<void>(name.Write(fill_named));

  const std::string wanted = name.FirstPath();
  std::optional<OwnName> earlier;
  {
    const auto lock = support::LockSettings();
    earlier = EarlierExport(wanted);
  }
  const OwnName written = name.Write(fill_named, earlier);
  if (!written.is_as_given && (!earlier || earlier->path != written.path))
    Say("another process has written ", wanted, ", so this one wrote ", written.path);
  const auto lock = support::LockSettings();
  EarlierExport(wanted) = written;
}

}  // namespace
}  // namespace internal

void ExportTraceTo(const ExportTarget& target, const Profile& profile,
                   std::vector<std::pair<std::string, std::string>> json_metadata) {
  TraceOptions options = internal::RankOf(target);
  options.json_metadata = std::move(json_metadata);
  internal::Export(target, [&](internal::OutputFile& file, const internal::OutputName& /*name*/,
                               const internal::OwnName& /*own*/) {
    internal::WriteTrace(profile, options, file);
  });
}

void ExportStacksTo(const ExportTarget& target, const Profile& profile, StackMetric metric) {
  internal::Export(target, [&](internal::OutputFile& file, const internal::OutputName& /*name*/,
                               const internal::OwnName& /*own*/) {
    const std::string stacks = FormatFoldedStacks(profile, metric);
    for (const std::string_view line : absl::StrSplit(stacks, '\n', absl::SkipEmpty())) {
      const std::size_t time_at = line.rfind(' ') + 1;
      std::int64_t ns = 0;
      if (absl::SimpleAtoi(line.substr(time_at), &ns) && ns >= 500)
        file.Write(absl::StrCat(line.substr(0, time_at), (ns + 500) / 1000, "\n"));
    }
  });
}

void ExportMetricsTo(const ExportTarget& target, const Summary& summary, const MetricLabels& labels,
                     const MetricOptions& options) {
  internal::Export(target, [&](internal::OutputFile& file, const internal::OutputName& name,
                               const internal::OwnName& own) {
    file.Write(FormatPrometheus(summary, name.LabelsFor(own, labels), options));
  });
}

}  // namespace keyway::profiler
