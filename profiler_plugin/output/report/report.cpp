// Builds the report by inlining report.css, report.js and the data, as JSON, into report.html. Each
// item in the data is an array that report.js reads by position, so the two must change together.

#include "keyway/profiler_plugin/output/report/report.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <queue>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/analysis/job.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/report/assets.h"
#include "keyway/profiler_plugin/output/tables/folded_stacks.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/output/tables/phase_names.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

// Formats `text` as a JSON string, truncated after `limit` bytes. '<' is escaped, so that the text
// cannot close the script element that holds the data.
std::string Text(std::string_view text, std::size_t limit = 400) {
  const std::string shown =
      text.size() <= limit ? std::string(text) : absl::StrCat(text.substr(0, limit), "...");
  return absl::StrReplaceAll(JsonString(support::Printable(shown)), {{"<", "\\u003c"}});
}

std::string Number(double value) { return support::FormatDouble(std::round(value * 1000) / 1000); }

// Returns {"items": [...], "omitted": N}. It adds `item(0)`, `item(1)` and so on, until all `count`
// items are in or the text has reached `budget` bytes.
template <class Item>
std::string ListWithin(std::size_t budget, std::size_t count, Item item) {
  std::string items;
  std::size_t kept = 0;
  for (; kept < count && items.size() < budget; ++kept)
    absl::StrAppend(&items, kept == 0 ? "" : ",\n", item(kept));
  return absl::StrCat("{\"items\": [", items, "], \"omitted\": ", count - kept, "}");
}

template <class... Cells>
std::string Tuple(const Cells&... cells) {
  return absl::StrCat("[", absl::StrJoin(std::forward_as_tuple(cells...), ","), "]");
}

std::string Rows(const Summary& summary) {
  std::vector<const FunctionEvent*> rows;
  for (const FunctionEvent& row : summary.rows()) {
    if (row.kind != EventKind::kAllocation) rows.push_back(&row);
  }
  const auto weight = [](const FunctionEvent* row) {
    return row->self_cpu_percent + row->self_device_percent;
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const auto* a, const auto* b) { return weight(a) > weight(b); });
  return ListWithin(500'000, rows.size(), [&](std::size_t i) {
    const FunctionEvent& r = *rows[i];
    const bool on_device = r.kind == EventKind::kDeviceActivity;
    return Tuple(Text(r.name), r.count, Number(r.self_cpu_us), Number(r.self_cpu_percent),
                 Number(r.cpu_total_us), Number(r.self_device_us), Number(r.self_device_percent),
                 Number(r.device_total_us), Number(on_device ? r.device_p50_us : r.cpu_p50_us),
                 Number(on_device ? r.device_p99_us : r.cpu_p99_us),
                 Number(on_device ? r.device_max_us : r.cpu_max_us));
  });
}

// The nodes of a flame graph. Each item is [the parent's index or -1, name, microseconds]. The
// widest nodes come first, so the budget cuts off the narrowest, and a parent always precedes its
// children.
std::string Flame(const FoldedStacks& stacks, std::size_t budget = 300'000) {
  struct Node {
    std::string name;
    double ns = 0;
    std::map<std::string, std::size_t> children = {};
    std::ptrdiff_t parent_index = -1;
  };
  std::vector<Node> nodes = {{"all"}};
  for (const auto& [path, ns] : stacks) {
    std::size_t at = 0;
    nodes[0].ns += ns;
    for (const std::string_view frame : absl::StrSplit(path, ';')) {
      const std::string name = FrameForGraph(frame);
      if (name.empty()) continue;
      at = nodes[at].children.try_emplace(name, nodes.size()).first->second;
      if (at == nodes.size()) nodes.push_back({name});
      nodes[at].ns += ns;
    }
  }
  std::priority_queue<std::pair<double, std::size_t>> widest;
  widest.emplace(0, 0);
  return ListWithin(budget, stacks.empty() ? 0 : nodes.size(), [&](std::size_t place) {
    const Node& node = nodes[widest.top().second];
    widest.pop();
    for (const auto& [name, child] : node.children) {
      nodes[child].parent_index = static_cast<std::ptrdiff_t>(place);
      widest.emplace(nodes[child].ns, child);
    }
    return Tuple(node.parent_index, Text(node.name, 160), Number(node.ns / 1000));
  });
}

// The bars of the step chart. Each item is [first step, last step, shortest time, longest time,
// rank with the longest time]. If there are too many steps for a bar each, consecutive steps share
// a bar.
std::string Steps(const StepTimes& steps) {
  constexpr std::size_t kMaxBars = 1000;
  const std::size_t per_bar = (steps.size() / kMaxBars) + 1;
  auto next = steps.begin();
  return ListWithin(150'000, (steps.size() + per_bar - 1) / per_bar, [&](std::size_t /*bar*/) {
    const std::int64_t first = next->first;
    std::int64_t last = first;
    StepTimes bar;
    for (std::size_t i = 0; i < per_bar && next != steps.end(); ++i, ++next) {
      AddStepTimes({{0, next->second}}, bar);
      last = next->first;
    }
    return Tuple(first, last, Number(bar[0].min_us), Number(bar[0].max_us), bar[0].slowest_rank);
  });
}

std::string Devices(const std::vector<DeviceTime>& rows) {
  return ListWithin(200'000, rows.size(), [&](std::size_t i) {
    const DeviceTime& r = rows[i];
    return Tuple(r.rank, r.device, Number(r.span_us), Number(r.idle_us), Number(r.compute_us),
                 Number(r.communication_us), Number(r.memory_us), Number(r.overlapped_us));
  });
}

std::string Phases(const PhaseTimes& phases) {
  return absl::StrCat(
      "[", absl::StrJoin(phases, ",", [](std::string* out, double us) { *out += Number(us); }),
      "]");
}

// Adds the members for the first part of the page.
void AddAnswer(const Explanation& answer, JsonMembers data) {
  data.Add("headline", Text(Headline(answer)))
      .Add("deviceUse", Text(answer.device, 300))
      .Add("phaseNames", ListWithin(SIZE_MAX, kPhaseCount,
                                    [](std::size_t i) {
                                      return Tuple(Text(kPhaseNames[i].key),
                                                   Text(kPhaseNames[i].words));
                                    }))
      .Add("phases", Phases(answer.steady_phases))
      .Add("history", ListWithin(30'000, answer.history.size(),
                                 [&](std::size_t i) {
                                   return Tuple(answer.history[i].count,
                                                Phases(answer.history[i].phases));
                                 }))
      .Add("ranks", ListWithin(50'000, answer.ranks.size(),
                               [&](std::size_t i) {
                                 return Tuple(answer.ranks[i].rank,
                                              Phases(answer.ranks[i].steady_phases));
                               }))
      .Add("findings", ListWithin(30'000, answer.findings.size(), [&](std::size_t i) {
             return Tuple(Text(answer.findings[i].evidence, 1000), Text(answer.findings[i].advice));
           }));
}

// Each item is [sentences, the peak's parts by role and line and module, lines, points, title]. A
// part is [name, bytes], and a point is [microseconds, allocated, reserved, the bytes of each
// line].
std::string Memory(const Explanation& answer) {
  std::vector<const MemoryUse*> uses;
  for (const MemoryUse& use : answer.memory) {
    if (use.device != kWholeProcess) uses.push_back(&use);
  }
  const auto list = [](const auto& items, auto item) {
    return ListWithin(20'000, items.size(), [&](std::size_t i) { return item(items[i]); });
  };
  return ListWithin(100'000, uses.size(), [&](std::size_t i) {
    const MemoryUse& use = *uses[i];
    const auto parts = [&](const PeakParts& each) {
      return list(each, [](const auto& part) { return Tuple(Text(part.first), part.second); });
    };
    const auto point = [](const MemoryUse::Point& each) {
      const std::size_t count = std::min<std::size_t>(each.by_line.size(), 16);
      return Tuple(Number(each.us), each.allocated, each.reserved,
                   Tuple(absl::StrJoin(each.by_line.data(), each.by_line.data() + count, ",")));
    };
    return Tuple(
        Text(absl::StrCat(FailureSentence(use), " ", PeakSentence(use, answer.ranks.size() > 1)),
             1000),
        list(PartsOf(use, 12), parts),
        list(use.history_lines, [](const std::string& line) { return Text(line); }),
        list(use.history, point), Text(absl::StrCat(use.device, " of rank ", use.rank)));
  });
}

// A tree of modules has the form of a flame graph.
FoldedStacks AsStacks(const std::map<std::string, double>& modules) {
  FoldedStacks stacks;
  for (const auto& [path, us] : modules)
    stacks[absl::StrReplaceAll(path, {{".", ";"}, {";", ":"}})] += 1000 * us;
  return stacks;
}

}  // namespace

void Report::TakeFrom(const Account& lead) {
  modules = lead.modules;
  for (const auto& [path, us] : lead.stacks) sampled_stacks[path] = 1000 * us;
}

std::string FormatReport(const std::string& title, const Report& report) {
  const Summary& summary = report.explanation.summary;
  std::vector<std::string> warnings = summary.warnings();
  warnings.insert(warnings.end(), report.explanation.notes.begin(), report.explanation.notes.end());
  if (summary.dropped_events() > 0)
    warnings.insert(warnings.begin(), absl::StrCat("Dropped events: ", summary.dropped_events()));
  if (summary.unfinished_events() > 0)
    warnings.insert(warnings.begin(),
                    absl::StrCat("Unfinished events: ", summary.unfinished_events()));
  std::string data = "{";
  AddAnswer(report.explanation, JsonMembers(data));
  JsonMembers(data)
      .Add("title", Text(title))
      .Add("device", Text(summary.device_name().empty() ? "CUDA" : summary.device_name()))
      .Add("cpuUs", Number(summary.self_cpu_us()))
      .Add("deviceUs", Number(summary.self_device_us()))
      .Add("warnings", ListWithin(20'000, warnings.size(),
                                  [&](std::size_t i) { return Text(warnings[i], 2000); }))
      .Add("memory", Memory(report.explanation))
      .Add("rows", Rows(summary))
      .Add("cpuFlame", Flame(report.cpu_stacks))
      .Add("deviceFlame", Flame(report.device_stacks))
      .Add("sampledFlame", Flame(report.sampled_stacks, 200'000))
      .Add("modules", Flame(AsStacks(report.modules), 100'000))
      .Add("steps", Steps(report.steps))
      .Add("devices", Devices(report.devices))
      .Add("slowestRank", SlowestRank(report.devices).value_or(-1));
  return absl::StrReplaceAll(kReportHtml, {{R"(<link rel="stylesheet" href="report.css">)",
                                            absl::StrCat("<style>\n", kReportCss, "</style>")},
                                           {R"(<script src="report.js"></script>)",
                                            absl::StrCat("<script>\n", kReportJs, "</script>")},
                                           {R"("DATA")", data + "}"}});
}

}  // namespace keyway::profiler::internal
