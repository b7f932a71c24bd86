#include "keyway/profiler_plugin/explain/findings.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/shares.h"

namespace keyway::profiler::internal {

namespace {

constexpr double kLeastPercent = 10;

std::string In(const std::string& line) { return line.empty() ? "" : absl::StrCat(", in ", line); }
std::string Share(double percent) { return absl::StrCat(std::lround(percent), "%"); }

// The long gaps between operators, by line. Gaps of unknown length are taken to be like the others
// of their line.
LineTimes LongGaps(const Shares& shares) {
  LineTimes gaps = shares.ByLine([](const Site& site) {
    return site.cause == Cause::kLongGap || site.cause == Cause::kComputes ||
           site.cause == Cause::kWaits;
  });
  LineTimes short_gaps = shares.WithCause(Cause::kShortGap);
  LineTimes unknown = shares.WithCause(Cause::kUnknownGap);
  for (auto& [line, percent] : gaps)
    percent += percent > 0 ? unknown[line] * percent / (percent + short_gaps[line]) : 0;
  return gaps;
}

class Rules {
 public:
  explicit Rules(const Account& account) : account_(account), shares_(account) {}

  std::vector<Finding> Apply(const Account* workers) && {
    FindLongGaps();
    FindSlowData(workers);
    FindRecompiles();
    FindGraphBreaks();
    FindTinyOperators();
    FindCopies();
    FindIdleDevice();
    FindLeaks();
    return std::move(findings_);
  }

 private:
  // The device counts as busy while the host waits for it, even if the profile lacks that work.
  double IdlePercent() const {
    const DeviceUse& use = account_.device;
    if (use.span_us == 0) return 100;
    return 100 - std::max(100 * use.busy_us / use.span_us, shares_.DeviceWaitPercent());
  }

  // Whether a cause with this share of the time may recur in every step. It does not if nearly that
  // much of the time is left over after the median steps, as with a rare checkpoint.
  bool CanBeInEachStep(double percent) const {
    const double usual =
        shares_.PercentOf(static_cast<double>(account_.steps) * account_.median_step_us);
    return account_.steps > 1 && 100 - usual < 0.8 * percent;
  }

  // The host's time costs nothing while the device has work.
  void Add(const char* kind, double percent, const std::string& location,
           const std::string& evidence, const char* advice) {
    percent = std::min(percent, IdlePercent());
    if (percent < kLeastPercent) return;
    findings_.push_back(
        {kind, percent, location,
         absl::StrCat(Share(percent), CanBeInEachStep(percent) ? " of each step " : " of the time ",
                      evidence),
         advice});
  }

  void FindLongGaps() {
    const LineTimes gaps = LongGaps(shares_);
    LineTimes computes = shares_.WithCause(Cause::kComputes);
    LineTimes waits = shares_.WithCause(Cause::kWaits);
    const char* const code = account_.has_lines ? "Python" : "the program's own code";
    const auto add = [&](const Hot& hot, const std::string& where) {
      if (waits[hot.line] > computes[hot.line]) {
        return Add("python", hot.percent, hot.line,
                   absl::StrCat("is spent waiting", where, ". No operator runs meanwhile."),
                   "Do that sleep, input or output less often, or on another thread.");
      }
      Add("python", hot.percent, hot.line,
          absl::StrCat("is ", code, computes[hot.line] > 0 ? "" : " or a wait", where,
                       ". No operator runs meanwhile."),
          "Do that work with tensor operations, ahead of time, or less often.");
    };
    LineTimes scattered;
    for (const Hot& hot : ByFunction(gaps)) {
      if (hot.percent >= kLeastPercent)
        add(hot, In(hot.line));
      else
        scattered[hot.line] = hot.percent;
    }
    // Any program has some of this, so it takes more to be a cause.
    if (const Hot most = Hottest(scattered); Sum(scattered) >= 2.5 * kLeastPercent)
      add({most.line, Sum(scattered)},
          absl::StrCat(", in many places", most.line.empty() ? "" : ", and most in ", most.line));
  }

  void FindSlowData(const Account* workers) {
    LineTimes workers_lines;
    if (workers != nullptr) workers_lines = Shares(*workers).InPhase(Phase::kData);
    workers_lines.erase("");
    const std::string in_workers = Hottest(workers_lines).line;
    const bool knows_workers = !in_workers.empty();
    if (knows_workers) {
      Add("dataloader", Sum(shares_.WithCause(Cause::kWorkers)), in_workers,
          absl::StrCat("is spent waiting for the DataLoader, whose workers are in ", in_workers,
                       "."),
          "Raise num_workers, or prepare the data ahead of time.");
    }
    // Another loader may have no workers.
    const LineTimes lines = shares_.ByLine([knows_workers](const Site& site) {
      return site.phase == Phase::kData && !(knows_workers && site.cause == Cause::kWorkers);
    });
    Add("dataloader", Sum(lines), Hottest(lines).line,
        absl::StrCat("is spent getting data", In(Hottest(lines).line), "."),
        "Load it in workers, or in more of them, or prepare it ahead of time.");
  }

  void FindRecompiles() {
    LineTimes events = shares_.By(&Site::event, [this](const Site& site) {
      // One that is not named as either is a first compilation unless steps have gone before it.
      return site.phase == Phase::kCompile &&
             (account_.steps > 1 || absl::StartsWith(site.event, kRecompilePrefix));
    });
    const double percent = Sum(events);
    events.erase("");
    const std::string event = Hottest(events).line;
    std::string_view rest = event;
    const std::string what(absl::ConsumePrefix(&rest, kRecompilePrefix) ? rest : "");
    Add("recompiles", percent,
        what.empty() ? Hottest(shares_.InPhase(Phase::kCompile)).line
                     : what.substr(0, what.find(", because")),
        what.empty() ? "is spent compiling again."
                     : absl::StrCat("is spent recompiling ", what, "."),
        "Keep that from changing, pass it as a tensor, or compile with dynamic=True.");
  }

  void FindGraphBreaks() {
    // Dynamo compiles what follows a break as a function of this name.
    constexpr std::string_view kResume = "torch_dynamo_resume_in_";
    std::string broken;
    for (const SiteTimes* part : {&account_.setup, &account_.steady}) {
      for (const auto& [site, us] : *part) {
        if (broken.empty() && site.phase == Phase::kCompile &&
            absl::StrContains(site.event, kResume))
          broken =
              absl::StrReplaceAll(site.event.substr(site.event.find("] ") + 2), {{kResume, ""}});
      }
    }
    if (broken.empty()) return;
    broken = broken.substr(0, broken.rfind("_at_"));
    Add("graph_breaks", Sum(shares_.WithCause(Cause::kGraphBreak)), broken,
        absl::StrCat("is spent between the pieces of a compiled function, whose graph breaks at ",
                     broken, "."),
        "Move that line out of the function. Compiling with fullgraph=True says what breaks it.");
  }

  void FindTinyOperators() {
    const auto is_item = [](const Site& site) {
      return site.event == "aten::item" || site.event == "aten::_local_scalar_dense" ||
             site.event == "aten::is_nonzero";
    };
    const auto is_overhead = [](const Site& site) {
      return site.cause == Cause::kShortGap || site.cause == Cause::kTinyOperator;
    };
    const LineTimes all = shares_.ByLine(is_overhead);
    const auto add = [&](const Hot& hot) {
      const LineTimes items = shares_.ByLine([&](const Site& site) {
        return is_item(site) && FileOf(site.line) == FileOf(hot.line) &&
               FunctionOf(site.line) == FunctionOf(hot.line);
      });
      const bool reads_items = Sum(items) >= hot.percent / 50;
      Add("tiny_operators", hot.percent, hot.line,
          absl::StrCat("goes to calling many tiny operators", reads_items ? " and .item()" : "",
                       In(hot.line), "."),
          reads_items
              ? "Work on whole tensors, and read their values once, with .tolist() or at the end."
              : "Work on whole tensors or larger batches, or use torch.compile.");
    };
    // A model's own calls are spread over many lines. A loop over elements is in a few.
    const std::size_t before = findings_.size();
    for (const Hot& hot : ByFunction(
             shares_.ByLine([&](const Site& site) { return site.is_direct && is_overhead(site); }),
             5)) {
      if (account_.steps < 2 || account_.median_step_us * hot.percent / 100 >= 500) add(hot);
    }
    if (findings_.size() == before && Sum(all) >= 60) add({Hottest(all).line, Sum(all)});
  }

  void FindCopies() {
    const auto is_copy = [this](const Site& site) {
      constexpr std::string_view kCopies[] = {"aten::to",    "aten::_to_copy", "aten::type_as",
                                              "aten::copy_", "aten::clone",    "aten::contiguous",
                                              "aten::cat"};
      return site.phase == Phase::kForward && site.cause == Cause::kPlain &&
             (site.is_direct || !account_.has_lines) &&
             std::find(std::begin(kCopies), std::end(kCopies), site.event) != std::end(kCopies);
    };
    const std::string most = Hottest(shares_.By(&Site::event, is_copy)).line;
    for (const Hot& hot : ByFunction(shares_.ByLine(is_copy))) {
      Add("copies", hot.percent, hot.line,
          absl::StrCat("is copies and casts, most of them ", most, In(hot.line), "."),
          "Convert once, outside the loop, and keep tensors in one dtype, layout and place.");
    }
  }

  void FindIdleDevice() {
    if (account_.device.span_us == 0) return;
    double unexplained = IdlePercent();
    for (const Finding& finding : findings_) unexplained -= finding.percent;
    if (unexplained < kLeastPercent) return;
    const std::string line = Hottest(shares_.ByLine([](const Site& site) {
                               return site.phase != Phase::kDeviceWait;
                             })).line;
    findings_.push_back(
        {"idle_gpu", unexplained, line,
         absl::StrCat("The device is idle for ", findings_.empty() ? "" : "a further ",
                      Share(unexplained), " of the time, while the host prepares its next work",
                      line.empty() ? "" : ", most in ", line, "."),
         "Use larger batches, CUDA graphs or torch.compile, and wait for the device less often."});
  }

  void FindLeaks() {
    const auto on_host = std::find_if(account_.memory.begin(), account_.memory.end(),
                                      [](const MemoryUse& use) { return use.device == "CPU"; });
    const bool has_allocations = on_host != account_.memory.end();
    for (const MemoryUse& use : account_.memory) {
      if (use.growth_per_step <= 0) continue;
      const double percent =
          std::min(100 * static_cast<double>(use.growth_per_step) *
                       static_cast<double>(account_.steps) / static_cast<double>(use.peak + 1),
                   100.0);
      const std::string growth =
          absl::StrCat(" grows by ", RoughBytes(use.growth_per_step), " at each step");
      if (use.device != kWholeProcess) {
        findings_.push_back(
            {"leak", percent, use.growth_line,
             absl::StrCat("Memory on ", use.device, growth,
                          use.growth_line.empty() ? "" : ", allocated in ", use.growth_line, "."),
             "Do not keep those tensors from step to step. Keep .item() of a loss, and not the "
             "loss."});
      } else if (!has_allocations) {
        findings_.push_back(
            {"leak", percent, "", absl::StrCat("The process's memory", growth, "."),
             account_.has_lines
                 ? "Run python -m keyway --memory to find the line."
                 : "Call ReportAllocation, and set KEYWAY_PROFILE=memory to find the place."});
      } else if (on_host->growth_per_step == 0 && on_host->cache_growth_per_step == 0) {
        findings_.push_back(
            {"leak", percent, "",
             absl::StrCat("The process's memory", growth, ", and not in tensors."),
             "Look for other objects that are kept, with tracemalloc or a heap profiler."});
      }
    }
  }

  const Account& account_;
  const Shares shares_;
  std::vector<Finding> findings_;
};

// The share of its time in which a rank does nothing but communicate.
double CommunicationPercent(const Account& rank) {
  const DeviceUse& use = rank.device;
  return use.span_us > 0 ? 100 * use.exposed_communication_us / use.span_us
                         : Sum(Shares(rank).InPhase(Phase::kCommunication));
}

}  // namespace

std::vector<Finding> FindInProcess(const Account& account, const Account* workers) {
  return Rules(account).Apply(workers);
}

std::vector<Finding> FindAmongRanks(const std::vector<const Account*>& ranks,
                                    const Account*& straggler) {
  // A collective lasts until the last rank has come, so the slowest rank spends the least time in
  // it.
  std::vector<std::pair<double, const Account*>> by_wait;
  by_wait.reserve(ranks.size());
  for (const Account* rank : ranks) by_wait.emplace_back(CommunicationPercent(*rank), rank);
  std::stable_sort(by_wait.begin(), by_wait.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  const auto [least, slowest] = by_wait[0];
  const auto [usual, typical] = by_wait[by_wait.size() / 2];

  std::vector<Finding> findings;
  if (usual - least >= kLeastPercent) {
    straggler = slowest;
    const auto works = [](const Site& site) {
      return site.phase != Phase::kCommunication && site.phase != Phase::kDeviceWait;
    };
    LineTimes extra = Shares(*slowest).ByLine(works);
    for (const auto& [line, percent] : Shares(*typical).ByLine(works)) extra[line] -= percent;
    const std::string line = Hottest(extra).line;
    findings.push_back(
        {"straggler", usual - least, line,
         absl::StrCat(
             "The other ranks wait for rank ", slowest->rank, " for ", Share(usual - least),
             " of each step.",
             line.empty() ? "" : absl::StrCat(" It spends more than they do in ", line, ".")),
         "Give each rank the same amount of work, or look at that rank's machine."});
  }
  if (least >= kLeastPercent) {
    const std::string line = Hottest(Shares(*slowest).InPhase(Phase::kCommunication)).line;
    findings.push_back(
        {"communication", least, line,
         absl::StrCat(Share(least), slowest->steps > 1 ? " of each step" : " of the time",
                      " is communication that no computation overlaps", In(line), ".",
                      " That includes any wait for whichever rank is late in a step."),
         "Give the ranks batches of equal cost, overlap it with computation, or send less."});
  }
  return findings;
}

}  // namespace keyway::profiler::internal
