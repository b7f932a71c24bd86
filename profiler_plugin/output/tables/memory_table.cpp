#include "keyway/profiler_plugin/output/tables/memory_table.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/tables/phase_names.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

namespace {

PeakParts Largest(const std::map<std::string, std::int64_t>& sums, std::size_t most) {
  PeakParts parts = LargestFirst(sums);
  if (parts.size() <= most) return parts;
  for (std::size_t i = most; i < parts.size(); ++i) parts[most - 1].second += parts[i].second;
  parts[most - 1].first = absl::StrCat("(", parts.size() - most + 1, " others)");
  parts.resize(most);
  return parts;
}

const OutputWords& NameOfRole(MemoryRole role) {
  return kRoleNames[static_cast<std::size_t>(role)];
}

std::string WithReserved(const MemoryUse& use) {
  return absl::StrCat(
      RoughBytes(use.peak),
      use.reserved_at_peak > 0
          ? absl::StrCat(" allocated of ", RoughBytes(use.reserved_at_peak), " reserved")
          : "");
}

}  // namespace

std::array<PeakParts, 3> PartsOf(const MemoryUse& use, std::size_t most) {
  std::array<std::map<std::string, std::int64_t>, 3> sums;
  for (const MemoryUse::Holder& each : use.holders) {
    const char* const unknown = each.role == MemoryRole::kEarlier ? "(from before)" : "(none)";
    sums[0][NameOfRole(each.role).words] += each.bytes;
    sums[1][each.line.empty() ? unknown : each.line] += each.bytes;
    sums[2][each.module.empty() ? unknown : each.module] += each.bytes;
  }
  return {Largest(sums[0], most), Largest(sums[1], most), Largest(sums[2], most)};
}

std::vector<std::string> FormatHolders(const MemoryUse& use, std::size_t most) {
  constexpr std::pair<const char*, std::size_t> kGroupings[] = {
      {"By role", 21}, {"By line", 27}, {"By module", 20}};
  constexpr std::size_t kBytesWidth = 10;
  const std::array<PeakParts, 3> parts = PartsOf(use, most);
  std::vector<std::string> lines(
      use.holders.empty() ? 0 : 1 + std::max({parts[0].size(), parts[1].size(), parts[2].size()}));
  for (std::size_t row = 0; row < lines.size(); ++row) {
    for (std::size_t column = 0; column < parts.size(); ++column) {
      const auto [heading, width] = kGroupings[column];
      std::string bytes;
      std::string name = row == 0 ? heading : "";
      if (row > 0 && row <= parts[column].size()) {
        bytes = RoughBytes(parts[column][row - 1].second);
        name = parts[column][row - 1].first;
      }
      absl::StrAppendFormat(&lines[row], "%*s %s",
                            static_cast<int>(kBytesWidth) - (column == 0 ? 1 : 0), bytes,
                            FitAndPad(name, width));
    }
    absl::StripTrailingAsciiWhitespace(&lines[row]);
  }
  return lines;
}

std::string PeakSentence(const MemoryUse& use, bool with_rank) {
  return absl::StrCat("Peak memory on ", use.device,
                      with_rank ? absl::StrCat(" of rank ", use.rank) : "", ": ", WithReserved(use),
                      ", ", RoughTime(use.peak_us), " after the first allocation",
                      use.peak_step > 0 ? absl::StrCat(" and after step ", use.peak_step) : "",
                      use.peak_cause.empty() ? "" : ", reached by ", use.peak_cause, ".");
}

std::string FailureSentence(const MemoryUse& use) {
  if (use.failed_bytes <= 0) return "";
  return absl::StrCat("Out of memory on ", use.device, ": ", RoughBytes(use.failed_bytes),
                      " was asked for", use.failed_cause.empty() ? "" : " by ", use.failed_cause,
                      ".");
}

std::string FormatFailure(const MemoryUse& use) {
  std::string text = absl::StrCat("keyway: ", support::Printable(FailureSentence(use)), "\n");
  if (use.peak > 0) absl::StrAppend(&text, "        There is already ", WithReserved(use), ".\n");
  for (const std::string& line : FormatHolders(use, 8)) absl::StrAppend(&text, line, "\n");
  return text;
}

std::string MemoryAsJson(const std::vector<MemoryUse>& uses) {
  const auto holder = [](std::string* out, const MemoryUse::Holder& each) {
    JsonMembers(*out += "\n{")
        .Add("bytes", each.bytes)
        .AddString("role", NameOfRole(each.role).key)
        .AddString("location", each.line)
        .AddString("module", each.module);
    *out += "}";
  };
  const auto device = [&](std::string* out, const MemoryUse& use) {
    JsonMembers(*out += "\n{")
        .AddString("device", use.device)
        .Add("rank", use.rank)
        .Add("peak_bytes", use.peak)
        .Add("reserved_bytes", use.reserved_at_peak)
        .Add("peak_us", support::FormatDouble(use.peak_us))
        .Add("peak_step", use.peak_step)
        .AddString("peak_cause", use.peak_cause)
        .Add("growth_bytes_per_step", use.growth_per_step)
        .AddString("growth_location", use.growth_line)
        .Add("failed_bytes", use.failed_bytes)
        .AddString("failed_cause", use.failed_cause)
        .Add("holders", "[" + absl::StrJoin(use.holders, ",", holder) + "]");
    *out += "}";
  };
  // The process's own figures stand in only for want of an allocator's.
  std::int64_t peak = 0;
  std::int64_t growth = 0;
  for (const MemoryUse& use : uses) {
    const bool is_stand_in = use.device == kWholeProcess && uses[0].device != kWholeProcess;
    if (!is_stand_in) peak = std::max(peak, use.peak);
    if (!is_stand_in || growth == 0) growth = std::max(growth, use.growth_per_step);
  }
  std::string text = "{";
  JsonMembers(text)
      .Add("peak_bytes", peak)
      .Add("growth_bytes_per_step", growth)
      .Add("devices", "[" + absl::StrJoin(uses, ",", device) + "]");
  return text + "}";
}

}  // namespace keyway::profiler::internal
