// Reads an account's steady time as percentages, by line or by event.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_SHARES_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_SHARES_H_

#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"

namespace keyway::profiler::internal {

using LineTimes = std::map<std::string, double>;  // Percentages. An unknown line is empty.

inline double Sum(const LineTimes& lines) {
  return std::accumulate(lines.begin(), lines.end(), 0.0,
                         [](double sum, const auto& each) { return sum + each.second; });
}

// The account must outlive it.
class Shares {
 public:
  explicit Shares(const Account& account) : sites_(account.steady), whole_us_(TotalOf(sites_)) {}

  double PercentOf(double us) const { return whole_us_ > 0 ? 100 * us / whole_us_ : 0; }

  // For each line or each event, the share of the sites that pass `filter`.
  template <class Filter>
  LineTimes By(std::string Site::* key, Filter filter) const {
    LineTimes shares;
    for (const auto& [site, us] : sites_) {
      if (filter(site)) shares[site.*key] += PercentOf(us);
    }
    return shares;
  }
  template <class Filter>
  LineTimes ByLine(Filter filter) const {
    return By(&Site::line, filter);
  }
  LineTimes InPhase(Phase phase) const {
    return ByLine([phase](const Site& site) { return site.phase == phase; });
  }
  LineTimes WithCause(Cause cause) const {
    return ByLine([cause](const Site& site) { return site.cause == cause; });
  }

  // The waits that are long enough to show that the device had work.
  double DeviceWaitPercent() const {
    return Sum(ByLine([](const Site& site) {
      return site.phase == Phase::kDeviceWait && site.cause != Cause::kTinyOperator;
    }));
  }

 private:
  const SiteTimes& sites_;
  const double whole_us_;
};

// A line, or the lines of one function under the name of the hottest.
struct Hot {
  std::string line;
  double percent = 0;
};

// The hottest line. It is empty if more of the time has no line, so that a small one is not blamed.
inline Hot Hottest(const LineTimes& lines) {
  Hot hot;
  for (const auto& [line, percent] : lines) {
    if (percent > hot.percent) hot = {line, percent};
  }
  return hot;
}

// Adds up the lines of each function, leaving out those below `least`.
inline std::vector<Hot> ByFunction(const LineTimes& lines, double least = 0) {
  std::map<std::pair<std::string_view, std::string_view>, LineTimes> functions;
  for (const auto& [line, percent] : lines) {
    if (percent >= least)
      functions[{FileOf(line), FileOf(line).empty() ? line : FunctionOf(line)}][line] = percent;
  }
  std::vector<Hot> sums;
  sums.reserve(functions.size());
  for (const auto& [function, own] : functions) sums.push_back({Hottest(own).line, Sum(own)});
  return sums;
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_SHARES_H_
