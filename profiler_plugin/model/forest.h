// Parent-to-child links for walking the trees of events.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_FOREST_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_FOREST_H_

#include <cstddef>
#include <vector>

#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/big_vector.h"

namespace keyway::profiler::internal {

// A Result records only its parent. A Forest derives the opposite links, from each parent to its
// children. No method recurses, so the trees may be of any depth.
class Forest {
 public:
  Forest() = default;

  // Builds a forest of the nodes in `order`, whose indices must be less than `size`. Each node goes
  // under `parent_of(node)`, or is a root if that is kNone. Siblings keep their order in `order`.
  template <class Order, class ParentOf>
  Forest(std::size_t size, const Order& order, ParentOf parent_of) : links_(size) {
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      const Index parent = parent_of(*node);
      Index& first = parent == kNone ? first_root_ : links_[parent].first_child;
      links_[*node].next_sibling = first;
      first = *node;
    }
  }

  template <class Visit>
  void ForEachChild(Index parent, Visit visit) const {
    for (Index node = links_[parent].first_child; node != kNone; node = links_[node].next_sibling) {
      visit(node);
    }
  }

  // Depth first: `enter(node)`, then its children, then `leave(node)`.
  template <class Enter, class Leave>
  void Walk(Enter enter, Leave leave) const {
    std::vector<Index> path;
    for (Index node = first_root_; node != kNone || !path.empty();) {
      if (node != kNone) {
        enter(node);
        path.push_back(node);
        node = links_[node].first_child;
      } else {
        leave(path.back());
        node = links_[path.back()].next_sibling;
        path.pop_back();
      }
    }
  }

 private:
  struct Links {
    Index first_child = kNone;
    Index next_sibling = kNone;
  };

  support::BigVector<Links> links_;
  Index first_root_ = kNone;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_FOREST_H_
