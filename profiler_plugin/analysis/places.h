// Where in the program an event is, for a summary that is grouped by that.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_PLACES_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_PLACES_H_

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// For each result, the outermost event around it that is linked to a forward one gives that forward
// event. Any other result gives itself. A backward event is charged to the place of what this
// gives.
std::vector<Index> FindForwardEvents(const ProfileData& data);

class Places {
 public:
  static bool AreWanted(const SummaryOptions& by) {
    return by.group_by_line || by.group_by_module || by.group_by_label || by.group_by_dtype ||
           by.group_by_rank;
  }

  Places(const ProfileData& data, const SummaryOptions& by);

  // Events with equal ids have the same place. No id is zero.
  Id Of(Index event);
  // Sets the fields that the options group by.
  void Spell(Id place, FunctionEvent& row) const;

 private:
  // The line, module, label, dtype and rank.
  using Place = std::tuple<std::string, std::string, std::string, std::string, int>;

  // Finds or adds the path of scopes that ends in `scope`, which is inside the path `outer`.
  Id PathTo(Id outer, const Result& scope);
  Place Make(Id stack, Id path, Id inputs, int rank) const;

  const ProfileData& data_;
  const SummaryOptions by_;
  const std::vector<Index> forward_;
  std::vector<Id> paths_;  // For each result, that of the scopes around it, with itself.
  struct Path {
    std::string names;
    std::string label;
  };
  std::vector<Path> known_paths_{1};
  support::HashMap<std::pair<Id, std::string>, Id> path_ids_;
  support::HashMap<std::tuple<Id, Id, Id, int>, Id> ids_;
  std::vector<Place> places_{1};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_PLACES_H_
