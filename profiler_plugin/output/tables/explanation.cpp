// An explanation as one screen of text, and as JSON.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/output/tables/phase_names.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace internal {
namespace {

constexpr std::size_t kColumns = 100;
constexpr std::size_t kLines = 45;

class Screen {
 public:
  explicit Screen(const Explanation& explanation) : explanation_(explanation) {
    AddWrapped("keyway: ", Headline(explanation), 2);
    const std::vector<std::string> bars = PhaseBars(explanation.steady_phases);
    if (!bars.empty()) lines_.emplace_back();
    lines_.insert(lines_.end(), bars.begin(), bars.end());
    if (!explanation.device.empty()) {
      lines_.emplace_back();
      AddWrapped("", explanation.device, 2);
    }
    AddFindings();
    AddMemory();
    std::vector<std::string> notes = explanation.notes;
    for (const std::string& warning : explanation.summary.warnings()) notes.push_back(warning);
    for (std::size_t i = 0; i < notes.size(); ++i) {
      if (left() < 6) {
        lines_.push_back(absl::StrCat(notes.size() - i, " more note(s) are in the JSON."));
        break;
      }
      AddWrapped("Note: ", notes[i], 3);
    }
    AddLargestRows();
  }

  std::string text() const { return absl::StrJoin(lines_, "\n") + "\n"; }

 private:
  std::size_t left() const { return kLines - std::min(lines_.size(), kLines); }

  // Breaks at spaces, and cuts what does not fit in `most_lines`.
  void AddWrapped(const std::string& lead, std::string_view text, std::size_t most_lines) {
    const std::size_t width = kColumns - lead.size();
    std::vector<std::string> parts(1);
    for (const std::string_view word : absl::StrSplit(text, ' ')) {
      const bool fits =
          support::DisplayWidth(support::Printable(absl::StrCat(parts.back(), " ", word))) <= width;
      if (!fits && !parts.back().empty() && parts.size() < most_lines) parts.emplace_back();
      absl::StrAppend(&parts.back(), parts.back().empty() ? "" : " ", word);
    }
    for (std::size_t i = 0; i < parts.size(); ++i)
      lines_.push_back((i == 0 ? lead : std::string(lead.size(), ' ')) +
                       FitNames({parts[i]}, width)[0]);
  }

  void AddFindings() {
    lines_.emplace_back();
    const std::vector<Finding>& findings = explanation_.findings;
    if (findings.empty() && TotalOf(explanation_.steady_phases) > 0)
      lines_.emplace_back("No finding: no cause that keyway knows takes a tenth of the time.");
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (left() < 12)
        return lines_.push_back(absl::StrCat(
            findings.size() - i, " smaller finding(s) are in the JSON and the report."));
      AddWrapped(absl::StrCat(i + 1, ". "), findings[i].evidence, 3);
      AddWrapped("   ", findings[i].advice, 1);
    }
  }

  void AddMemory() {
    for (const MemoryUse& use : explanation_.memory) {
      if (use.device == kWholeProcess) return;
      // Beside a GPU's gigabytes, the few bytes of the host's scalars are noise.
      if (use.failed_bytes == 0 && use.peak < explanation_.memory[0].peak / 1000) continue;
      if (left() < 11)
        return lines_.push_back(std::string("The JSON and the report have more on memory."));
      lines_.emplace_back();
      if (use.failed_bytes > 0) AddWrapped("", FailureSentence(use), 2);
      AddWrapped("", PeakSentence(use, explanation_.ranks.size() > 1), 2);
      // Only the first has room for its holders.
      if (&use != explanation_.memory.data()) continue;
      for (std::string& line : FormatHolders(use, std::clamp<std::size_t>(left(), 11, 16) - 8))
        lines_.push_back(std::move(line));
    }
  }

  // The operators, unless most of the time is another kind's. A captured graph's kernels belong to
  // no operator, and some producers record none.
  void AddLargestRows() {
    const Summary& summary = explanation_.summary;
    const bool on_device = summary.self_device_us() > 0;
    const auto time = on_device ? &FunctionEvent::self_device_us : &FunctionEvent::self_cpu_us;
    const auto rows_of = [&](EventKind kind) {
      std::vector<const FunctionEvent*> rows;
      for (const FunctionEvent& row : summary.rows()) {
        if (row.kind == kind && !row.is_async && row.*time > 0) rows.push_back(&row);
      }
      return rows;
    };
    std::vector<const FunctionEvent*> rows = rows_of(EventKind::kOperator);
    double operators_us = 0;
    for (const FunctionEvent* row : rows) operators_us += row->*time;
    const char* title = "Operators of the whole run";
    if (2 * operators_us < summary.self_device_us()) {
      rows = rows_of(EventKind::kDeviceActivity);
      title = "Kernels and copies of the whole run";
    } else if (rows.empty()) {
      rows = rows_of(EventKind::kScope);
      title = "Scopes of the whole run";
    }
    std::stable_sort(rows.begin(), rows.end(),
                     [time](const auto* a, const auto* b) { return a->*time > b->*time; });
    if (rows.empty() || left() < 4) return;
    rows.resize(std::min({rows.size(), left() - 3, std::size_t{15}}));
    std::vector<std::string> names;
    names.reserve(rows.size());
    for (const FunctionEvent* row : rows) names.push_back(row->name);
    names = FitNames(names, 58);
    lines_.emplace_back();
    lines_.push_back(absl::StrFormat("%-60s %12s %8s %12s", title,
                                     on_device ? "Self device" : "Self CPU", "Share", "Calls"));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::string padding(60 - std::min<std::size_t>(support::DisplayWidth(names[i]), 60),
                                ' ');
      lines_.push_back(absl::StrFormat(
          "%s%s %12s %7.1f%% %12d", names[i], padding, FormatTime(rows[i]->*time),
          on_device ? rows[i]->self_device_percent : rows[i]->self_cpu_percent, rows[i]->count));
    }
    lines_.push_back(absl::StrCat(
        "Self CPU time total: ", FormatTime(summary.self_cpu_us()),
        on_device ? ". Self device time total: " + FormatTime(summary.self_device_us()) : ""));
  }

  const Explanation& explanation_;
  std::vector<std::string> lines_;
};

// If a few steps hold most of the time, the median alone would hide them.
std::string StepsInWords(const Explanation& explanation) {
  const std::string median = RoughTime(explanation.median_step_us);
  if (explanation.steps == 1) return "1 step of " + median;
  double us = 0;
  double count = 0;
  for (const Explanation::Steps& group : explanation.history) {
    us += TotalOf(group.phases);
    count += static_cast<double>(group.count);
  }
  const bool is_skewed = count > 0 && us > 2 * count * explanation.median_step_us;
  return absl::StrCat(explanation.steps, " steps of ", median, " (median",
                      is_skewed ? "; the mean is " + RoughTime(us / count) : "", ")");
}

std::string PhasesAsJson(const PhaseTimes& phases) {
  std::string text = "{";
  for (std::size_t i = 0; i < kPhaseCount; ++i)
    JsonMembers(text).Add(kPhaseNames[i].key, support::FormatDouble(phases[i]));
  return text + "}";
}

}  // namespace

std::string RoughTime(double us) {
  if (us >= 1e8) return absl::StrFormat("%.0f s", us / 1e6);
  if (us >= 999'500) return absl::StrFormat("%.3g s", us / 1e6);
  return us >= 999.5 ? absl::StrFormat("%.3g ms", us / 1e3) : absl::StrFormat("%.3g us", us);
}

std::vector<std::string> PhaseBars(const PhaseTimes& phases) {
  std::multimap<double, const char*, std::greater<>> shares;
  for (std::size_t i = 0; i < kPhaseCount; ++i) {
    if (200 * phases[i] > TotalOf(phases))
      shares.emplace(100 * phases[i] / TotalOf(phases), kPhaseNames[i].words);
  }
  std::vector<std::string> lines;
  for (const auto& [percent, name] : shares) {
    constexpr const char* kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    const auto eighths = static_cast<std::size_t>(std::lround(percent * 3.2));
    std::string bar;
    for (std::size_t i = 0; i < eighths / 8; ++i) bar += "█";
    lines.push_back(
        absl::StrFormat("%4.0f%%  %-23s %s%s", percent, name, bar, kEighths[eighths % 8]));
  }
  return lines;
}

std::string Headline(const Explanation& explanation) {
  const auto unsteady_us = [&](Phase phase) {
    const auto at = static_cast<std::size_t>(phase);
    return explanation.phases[at] - explanation.steady_phases[at];
  };
  if (TotalOf(explanation.steady_phases) == 0) return RoughTime(explanation.wall_us) + " in all";
  std::vector<std::string> before;
  if (unsteady_us(Phase::kSetup) >= 1)
    before.push_back(RoughTime(unsteady_us(Phase::kSetup)) + " of set-up");
  if (unsteady_us(Phase::kCompile) >= 1)
    before.push_back(RoughTime(unsteady_us(Phase::kCompile)) + " of compiling");
  const std::string steady =
      explanation.median_step_us > 0
          ? StepsInWords(explanation)
          : absl::StrCat(RoughTime(TotalOf(explanation.steady_phases)), " with no repeated step");
  return absl::StrCat(RoughTime(explanation.wall_us), " in all",
                      explanation.ranks.size() > 1
                          ? absl::StrCat(" on the first of ", explanation.ranks.size(), " ranks")
                          : "",
                      "; ", absl::StrJoin(before, " and "), before.empty() ? "" : ", then ",
                      steady);
}

}  // namespace internal

std::string FormatExplanation(const Explanation& explanation) {
  return internal::Screen(explanation).text();
}

std::string FormatExplanationJson(const Explanation& explanation) {
  using internal::JsonMembers;
  using internal::PhasesAsJson;
  const auto finding = [](std::string* out, const Finding& each) {
    JsonMembers(*out += "\n{")
        .AddString("kind", each.kind)
        .Add("percent", support::FormatDouble(each.percent))
        .AddString("location", each.location)
        .AddString("message", absl::StrCat(each.evidence, " ", each.advice))
        .AddString("evidence", each.evidence)
        .AddString("advice", each.advice);
    *out += "}";
  };
  const auto rank = [](std::string* out, const Explanation::Rank& each) {
    absl::StrAppend(out, "\n{\"rank\": ", each.rank,
                    ", \"steady_phases\": ", PhasesAsJson(each.steady_phases), "}");
  };
  std::vector<std::string> notes = explanation.notes;
  for (const std::string& warning : explanation.summary.warnings()) notes.push_back(warning);
  std::string text = "{";
  JsonMembers(text)
      .Add("wall_us", support::FormatDouble(explanation.wall_us))
      .Add("steps", explanation.steps)
      .Add("median_step_us", support::FormatDouble(explanation.median_step_us))
      .Add("phases", PhasesAsJson(explanation.phases))
      .Add("steady_phases", PhasesAsJson(explanation.steady_phases))
      .AddString("device", explanation.device)
      .Add("findings", "[" + absl::StrJoin(explanation.findings, ",", finding) + "]")
      .Add("ranks", "[" + absl::StrJoin(explanation.ranks, ",", rank) + "]")
      .Add("memory", internal::MemoryAsJson(explanation.memory))
      .Add("notes", internal::JsonStrings(notes));
  return text + "}\n";
}

}  // namespace keyway::profiler
