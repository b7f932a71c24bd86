#include "keyway/profiler_plugin/cli/convert.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/cut.h"
#include "keyway/profiler_plugin/cli/read_each.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {
namespace {

using support::Printable;

// The end of a range that was left open. As milliseconds, it still fits 64 bits of nanoseconds.
constexpr double kNoEnd = 4e12;

std::pair<double, double> ParseRange(std::string_view flag, const std::string& text) {
  const std::vector<std::string_view> ends = absl::StrSplit(text, '-');
  double first = 0;
  double last = kNoEnd;
  const bool is_single = ends.size() == 1 && flag == "--steps";
  if ((ends.size() != 2 && !is_single) ||
      (!ends.front().empty() && !absl::SimpleAtod(ends.front(), &first)) ||
      (!ends.back().empty() && !absl::SimpleAtod(ends.back(), &last)) ||
      !(first <= last && last <= kNoEnd)) {
    throw Error(absl::StrCat("keyway-trace: '", Printable(text), "' is not a range. Write ", flag,
                             "=3-5, =3- or =-5."));
  }
  return {first, last};
}

}  // namespace

void CheckFormatOf(const std::string& name) {
  const std::string_view plain = absl::StripSuffix(name, ".gz");
  if (!absl::EndsWithIgnoreCase(plain, ".json") && !absl::EndsWithIgnoreCase(plain, ".pftrace")) {
    throw Error(absl::StrCat("keyway-trace: cannot tell a format from '", Printable(name),
                             "'. End it in .json, .json.gz or .pftrace."));
  }
}

std::string Convert(const std::string& from, const std::string& to, const std::string& steps,
                    const std::string& milliseconds) {
  CheckFormatOf(to);
  if (!steps.empty() && !milliseconds.empty())
    throw Error("keyway-trace: give --steps or --time-ms, but not both.");
  const auto [first, last] =
      steps.empty() ? ParseRange("--time-ms", milliseconds.empty() ? "-" : milliseconds)
                    : ParseRange("--steps", steps);
  const internal::TraceFiles files = internal::FindTraceFiles({from});
  RefuseToReplaceInput(files.paths, to);

  std::unique_ptr<internal::ProfileData> data;
  internal::LeftOut left_out;
  internal::InParts parts;
  const auto read = [&] {
    data = std::make_unique<internal::ProfileData>();
    left_out.clear();
    internal::ReadTraceFiles(files, Reading(true).options(), *data, &left_out,
                             parts.window ? &parts : nullptr);
  };
  // Times count from the earliest event, which a stream may have last. So a stream is read twice:
  // once for its extent, keeping nothing, and once for the part.
  if (!milliseconds.empty() && from != "-") parts.window = {INT64_MIN, INT64_MIN};
  read();
  if (!steps.empty())
    CutToSteps(*data, static_cast<std::int64_t>(first), static_cast<std::int64_t>(last));
  if (!milliseconds.empty()) {
    const internal::Range whole = ExtentOf(*data, parts.extent);
    const internal::Range part = PartOf(whole, std::llround(first * 1e6), std::llround(last * 1e6));
    parts.window = part;
    if (parts.extent.from <= parts.extent.to) read();
    CutToTime(*data, part, whole);
  }
  // A sampled account is of one whole process, and would misdescribe a part or a mixture.
  if (!steps.empty() || !milliseconds.empty() || files.paths.size() > 1) {
    internal::Attributes& metadata = data->metadata;
    metadata.erase(
        std::remove_if(metadata.begin(), metadata.end(),
                       [](const auto& each) { return each.key == internal::kAccountKey; }),
        metadata.end());
  }
  const Profile profile = internal::ProfileData::Finish(std::move(data));
  ExportChromeTrace(profile, to);

  std::string notes = internal::FormatWarnings(profile.warnings());
  for (const auto& [what, count] : left_out)
    absl::StrAppend(&notes, "Not written: ", Printable(what), " (", count, ")\n");
  return notes;
}

}  // namespace keyway::profiler::cli
