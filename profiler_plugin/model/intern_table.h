// Tables that store each distinct string or attribute list once, so that a Result needs only an id.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_INTERN_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_INTERN_TABLE_H_

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Stores each distinct sequence once, and gives out consecutive ids. Id 0 is the empty sequence.
// `View` is a non-owning form of `Sequence`, such as string_view for string.
template <class Sequence, class View>
class InternTable {
 public:
  InternTable() { Add({}); }
  InternTable(const InternTable&) = delete;
  InternTable& operator=(const InternTable&) = delete;

  Id Add(View view) {
    if (const auto found = ids_.find(view); found != ids_.end()) return found->second;
    const auto id = static_cast<Id>(values_.size());
    ids_.emplace(values_.emplace_back(view.begin(), view.end()), id);
    return id;
  }

  void Clear() {
    ids_.clear();
    values_.clear();
    Add({});
  }

  // The reference is valid until the table is cleared.
  const Sequence& operator[](Id id) const { return values_[id]; }
  std::size_t size() const { return values_.size(); }

 private:
  // A deque never moves its elements, which the keys of `ids_` point into.
  std::deque<Sequence> values_;
  support::HashMap<View, Id> ids_;
};

using TextTable = InternTable<std::string, std::string_view>;
using AttributeTable = InternTable<Attributes, absl::Span<const Attribute>>;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_INTERN_TABLE_H_
