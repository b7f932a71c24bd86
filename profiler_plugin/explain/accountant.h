// Sorts a thread's time into set-up, steady steps and what follows them, in fixed memory.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNTANT_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNTANT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"

namespace keyway::profiler::internal {

class Accountant {
 public:
  // A site and a module, by number.
  struct Key {
    friend bool operator<(Key a, Key b) {
      return std::tie(a.site, a.module) < std::tie(b.site, b.module);
    }
    std::size_t site;
    std::size_t module;
  };

  Key KeyOf(const Moment& moment);
  Phase PhaseOf(Key key) const { return sites_[key.site]->phase; }
  // The thread's next `us` microseconds.
  void Add(Key key, double us);

  // Until this has been called, all time is set-up.
  void NoteFirstOperator();

  // The time since the last call was `count` steps. The first call for a source only marks where
  // its steps begin, and a source is ignored once a more trusted one has been heard from.
  void EndSteps(StepSource source, std::int64_t count);

  std::int64_t steady_steps() const { return static_cast<std::int64_t>(step_times_.count()); }

  // All the time of a window into a run is steady, since it has neither the start nor the end.
  enum class Span : bool { kWholeRun, kWindow };
  Account Finish(Span span = Span::kWholeRun) const;

 private:
  using Times = std::map<Key, double>;
  static void Move(Times& from, Times& to);
  void AddToHistory(std::int64_t count, const PhaseTimes& phases);
  SiteTimes Spell(const Times& times) const;

  std::map<Site, std::size_t> site_numbers_;
  std::vector<const Site*> sites_;
  std::map<std::string, std::size_t> module_numbers_{{"", 0}};
  std::vector<std::string> modules_{""};
  bool has_lines_ = false;
  bool is_worker_ = false;

  Times setup_;
  Times before_steps_;
  Times steady_;
  Times latest_;  // Since the last step.
  bool has_had_operators_ = false;
  StepSource source_ = StepSource::kNoSteps;
  std::int64_t steps_ = 0;
  Histogram step_times_;
  std::vector<Explanation::Steps> history_;
  std::int64_t steps_in_a_group_ = 1;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_ACCOUNTANT_H_
