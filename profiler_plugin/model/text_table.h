#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_TEXT_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_TEXT_TABLE_H_

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// Holds each distinct run of bytes once, and numbers them in order from 0, which is the empty one.
class TextTable {
 public:
  TextTable() { Add(""); }
  TextTable(const TextTable&) = delete;
  TextTable& operator=(const TextTable&) = delete;

  Id Add(std::string_view text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    const auto id = static_cast<Id>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), id);
    return id;
  }

  // The reference is valid for as long as the table.
  const std::string& operator[](Id id) const { return texts_[id]; }
  std::size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;
  absl::flat_hash_map<std::string_view, Id> ids_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_TEXT_TABLE_H_
