// Puts an explanation together from the accounts of a job's processes.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/findings.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/explain/shares.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {
namespace internal {
namespace {

double WorkOf(const Account& account) {
  PhaseTimes phases = PhasesOf(account.steady);
  return TotalOf(phases) - At(phases, Phase::kOutside) - At(phases, Phase::kSetup);
}

// The processes that do the job's work, by rank. That leaves out workers, and a parent that only
// waits.
template <class Accounts>
auto WorkingProcesses(Accounts& accounts) {
  double most_us = 0;
  bool has_steps = false;
  for (const Account& each : accounts) {
    if (!each.is_worker) most_us = std::max(most_us, WorkOf(each)), has_steps |= each.steps > 1;
  }
  std::vector<decltype(&accounts[0])> working;
  for (auto& each : accounts) {
    if (!each.is_worker && (has_steps ? each.steps > 1 : WorkOf(each) >= most_us / 20))
      working.push_back(&each);
  }
  std::stable_sort(working.begin(), working.end(), [](const Account* a, const Account* b) {
    return std::pair(a->rank, a->process) < std::pair(b->rank, b->process);
  });
  return working;
}

// Names the hottest line of a part that is not judged, if it took at least this much of the run.
void NoteIfLarge(const char* what, const SiteTimes& part, double least_percent, Explanation& out) {
  std::map<std::string_view, double> lines;
  for (const auto& [site, us] : part) {
    if (site.phase != Phase::kCompile) lines[site.line] += us;
  }
  lines.erase("");
  const auto top = std::max_element(
      lines.begin(), lines.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  if (top == lines.end() || 100 * top->second < least_percent * out.wall_us) return;
  out.notes.push_back(absl::StrCat(what, " is not judged. Its line ", top->first, " took ",
                                   std::lround(100 * top->second / out.wall_us), "% of the run."));
}

void DescribeLead(const Account& lead, Explanation& out) {
  out.steady_phases = PhasesOf(lead.steady);
  for (const SiteTimes* part : {&lead.setup, &lead.steady, &lead.tail}) {
    for (const auto& [site, us] : *part) At(out.phases, site.phase) += us;
  }
  out.wall_us = TotalOf(out.phases);
  out.steps = lead.steps;
  out.median_step_us = lead.median_step_us;
  out.history = lead.history;
  out.notes = lead.notes;
  if (const DeviceUse& use = lead.device; use.span_us > 0) {
    const double busy_percent = 100 * use.busy_us / use.span_us;
    out.device =
        absl::StrCat("The ", use.name, " device is busy for ", std::lround(busy_percent),
                     "% of the time. Its largest work, at ",
                     std::lround(100 * use.top_work_us / use.span_us), "%, is ", use.top_work);
    if (Shares(lead).DeviceWaitPercent() > busy_percent + 25)
      out.notes.emplace_back(
          "The host waits for the device for longer than that is busy. The profile lacks some of "
          "its work, or another process is using it.");
  }
  NoteIfLarge("Set-up", lead.setup, 30, out);
  NoteIfLarge("What follows the last step", lead.tail, 15, out);
  if (TotalOf(out.steady_phases) == 0)
    out.notes.emplace_back("No operator ran, so nothing is judged.");
}

// A few samples can all fall on one line by chance, so a finding needs about ten.
void DropChanceFindings(const Account& lead, Explanation& out) {
  constexpr double kTenSamplesUs = 25'000;
  const double steady_us = TotalOf(lead.steady);
  if (!lead.is_sampled || steady_us == 0 || steady_us >= 10 * kTenSamplesUs) return;
  const auto may_be_chance = [steady_us](const Finding& each) {
    return each.kind != "leak" && steady_us * each.percent / 100 < kTenSamplesUs;
  };
  out.findings.erase(std::remove_if(out.findings.begin(), out.findings.end(), may_be_chance),
                     out.findings.end());
  out.notes.emplace_back(
      "The run is too short for its shares to be exact, and a cause may be missed. Run more "
      "steps.");
}

// Keeps the largest of the findings that ranks share.
void AddFinding(Finding finding, std::vector<Finding>& findings) {
  for (Finding& known : findings) {
    if (known.location != finding.location || known.kind != finding.kind) continue;
    if (finding.percent > known.percent) known = std::move(finding);
    return;
  }
  findings.push_back(std::move(finding));
}

}  // namespace

const Account* LeadOf(const std::vector<Account>& accounts) {
  const std::vector<const Account*> working = WorkingProcesses(accounts);
  return working.empty() ? nullptr : working[0];
}

Explanation ExplainAccounts(std::vector<Account> accounts, Summary summary) {
  Explanation out;
  const std::vector<Account*> working = WorkingProcesses(accounts);
  const Account* straggler = nullptr;
  if (working.empty()) {
    out.notes.emplace_back(
        "There are no events on the threads of a main process, so nothing is judged.");
  } else {
    // Processes that were spawned with no rank in their environment all have the same one.
    for (std::size_t i = 1; i < working.size(); ++i)
      working[i]->rank = std::max(working[i]->rank, working[i - 1]->rank + 1);
    DescribeLead(*working[0], out);
    out.findings = FindAmongRanks({working.begin(), working.end()}, straggler);
  }
  for (const Account* rank : working) {
    out.ranks.push_back({rank->rank, PhasesOf(rank->steady)});
    for (const MemoryUse& use : rank->memory) {
      out.memory.push_back(use);
      out.memory.back().rank = rank->rank;
    }
    const auto workers = std::find_if(
        accounts.begin(), accounts.end(),
        [rank](const Account& each) { return each.is_worker && each.rank == rank->rank; });
    for (Finding& finding : FindInProcess(*rank, workers != accounts.end() ? &*workers : nullptr)) {
      // What makes a rank straggle is not also a finding of its own.
      if (rank == straggler && finding.kind != "leak" && !finding.location.empty() &&
          finding.location == out.findings[0].location)
        continue;
      if (working.size() > 1)
        finding.evidence = absl::StrCat("On rank ", rank->rank, ": ", finding.evidence);
      AddFinding(std::move(finding), out.findings);
    }
  }
  if (!working.empty()) DropChanceFindings(*working[0], out);
  const auto weight = [](const MemoryUse& use) {
    return std::tuple(use.device != kWholeProcess, use.failed_bytes > 0, use.peak);
  };
  std::stable_sort(out.memory.begin(), out.memory.end(),
                   [&](const MemoryUse& a, const MemoryUse& b) { return weight(a) > weight(b); });
  std::stable_sort(out.findings.begin(), out.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.percent > b.percent; });
  const auto lacks_lines = [](const MemoryUse& use) {
    return use.device != kWholeProcess &&
           std::all_of(use.holders.begin(), use.holders.end(),
                       [](const auto& each) { return each.line.empty(); });
  };
  if ((std::any_of(
           out.findings.begin(), out.findings.end(),
           [](const Finding& each) { return each.location.empty() && each.kind != "leak"; }) ||
       std::any_of(out.memory.begin(), out.memory.end(), lacks_lines)) &&
      !working[0]->has_lines)
    out.notes.emplace_back(
        "There are no Python stacks to name the lines from. Record with stacks, or use python -m "
        "keyway.");
  if (summary.dropped_events() > 0)
    out.notes.push_back(absl::StrCat(summary.dropped_events(),
                                     " event(s) were dropped, so time may be in the wrong phase."));
  out.summary = std::move(summary);
  return out;
}

}  // namespace internal

Explanation Explain(const Profile& profile) {
  return internal::ExplainAccounts(internal::AccountsOf(profile), KeyAverages(profile));
}

}  // namespace keyway::profiler
