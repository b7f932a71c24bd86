#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Applies the formulas given to SetFlopFormula, once for each operator and set of inputs.
class FlopCounts {
 public:
  // The FLOPs of an operator's call. For a start that it has seen before, this changes nothing and
  // runs no formula, so several threads may then call it at once.
  std::uint64_t Of(const Start& start);

  std::vector<std::string> warnings;

 private:
  struct Counter {
    FlopFormula formula = nullptr;
    bool has_failed = false;
    support::HashMap<std::uint64_t, std::uint64_t> by_digest;
  };

  support::HashMap<Word, Counter> counters_;  // By the operator's id.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_
