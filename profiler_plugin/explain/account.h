// Where one process's time and memory went. A sampler fills an account while the program runs, or a
// walk does so from a profile, and an explanation is made from the accounts alone.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNT_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/explain.h"

namespace keyway::profiler::internal {

// What kind of time a site has, within its phase.
enum class Cause : unsigned char {
  kPlain,
  // These are outside operators: in a short gap between two, or in a long one. Of a long one it may
  // be known whether the thread computed or waited. A sampler cannot tell the length of a gap while
  // the thread waits for a core, and in a trace that has no operators a gap says nothing.
  kShortGap,
  kLongGap,
  kComputes,
  kWaits,
  kUnknownGap,
  kGraphBreak,  // Inside a compiled function, and not in its graphs.
  kTinyOperator,
  kWorkers,  // Waiting for a DataLoader's workers.
};

struct Site {
  friend bool operator<(const Site& a, const Site& b) {
    return std::tie(a.phase, a.cause, a.is_direct, a.line, a.event) <
           std::tie(b.phase, b.cause, b.is_direct, b.line, b.event);
  }

  Phase phase = Phase::kOutside;
  Cause cause = Cause::kPlain;
  bool is_direct = false;  // Whether `line` itself made the call, and not a library for it.
  std::string line;
  std::string event;  // The outermost operator, or the event of a compilation.
};
using SiteTimes = std::map<Site, double>;  // All times here are microseconds.

struct DeviceUse {
  std::string name;  // Such as "CUDA".
  double span_us = 0;
  double busy_us = 0;
  double exposed_communication_us = 0;
  std::string top_work;
  double top_work_us = 0;
};

struct Account {
  // Adds another part of the same process's run, or another worker of the same rank.
  Account& operator+=(const Account& other);

  int rank = 0;
  std::int64_t process = 0;
  bool is_worker = false;   // Whether it is a DataLoader's.
  bool has_lines = false;   // Whether it has any Python frames.
  bool is_sampled = false;  // Whether its times are estimates from a sampler.
  std::int64_t steps = 0;
  double median_step_us = 0;
  SiteTimes setup;  // Before the steady steps. Only compiling keeps its phase.
  SiteTimes steady;
  SiteTimes tail;  // After the last step.
  std::vector<Explanation::Steps> history;
  DeviceUse device;
  std::vector<MemoryUse> memory;
  std::map<std::string, double> stacks;   // Folded, for a flame graph. Only a sampler keeps them.
  std::map<std::string, double> modules;  // The steady self time of each path.
  std::vector<std::string> notes;
};

// The MemoryUse::device of the system's own count.
inline constexpr std::string_view kWholeProcess = "process";

// Such as "512 B" or "1.25 MiB".
std::string RoughBytes(std::int64_t bytes);

template <class Key, class Amount>
std::vector<std::pair<Key, Amount>> LargestFirst(const std::map<Key, Amount>& amounts) {
  std::vector<std::pair<Key, Amount>> sorted(amounts.begin(), amounts.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return sorted;
}

double TotalOf(const SiteTimes& sites);
double TotalOf(const PhaseTimes& phases);
PhaseTimes PhasesOf(const SiteTimes& sites);
inline double& At(PhaseTimes& times, Phase phase) { return times[static_cast<std::size_t>(phase)]; }

// Accounts as lines of text, for another process or a trace. Traces keep them, so a line never
// changes its meaning: add new kinds of line, or fields at the end. Decoding skips what it does not
// know.
std::string EncodeAccounts(const std::vector<Account>& accounts);
std::vector<Account> DecodeAccounts(std::string_view text);

// Adds `more` to the account of the same process, or of the same rank's workers, or else to the
// list.
void AddAccount(Account more, std::vector<Account>& accounts);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNT_H_
