#include "keyway/profiler_plugin/assemble/hand_overs.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace keyway::profiler::internal {

void HandOvers::AddOrigin(std::uint64_t id, const Origin& origin) {
  ids_.push_back(id);
  origins_[id] = origin;
}

const HandOvers::Origin* HandOvers::Resolve(std::uint64_t id) {
  // Tasks that each start the next one make a chain of any length. Every link is pointed straight
  // at the chain's end, so that no link is followed twice.
  std::vector<Origin*> chain;
  for (auto found = origins_.find(id); found != origins_.end();
       found = origins_.find(found->second.inherited))
    chain.push_back(&found->second);
  if (chain.empty()) return nullptr;
  for (Origin* const link : chain) {
    link->correlation_id = chain.back()->correlation_id;
    link->result = chain.back()->result;
    link->inherited = 0;
  }
  return chain[0]->correlation_id != 0 ? chain[0] : nullptr;
}

void HandOvers::ForgetOld() {
  constexpr std::size_t kMostKept = std::size_t{1} << 18;
  for (; ids_.size() > kMostKept; ids_.pop_front()) origins_.erase(ids_.front());
}

}  // namespace keyway::profiler::internal
