#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_ARGUMENT_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_ARGUMENT_TABLE_H_

#include <cstdint>
#include <variant>
#include <vector>

#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// The arguments of scopes. They often differ for every event, so equal lists are not shared.
class ArgumentTable {
 public:
  // An Id is a text in ProfileData::strings. An integer is a uint64_t only if it is too large for
  // an int64_t.
  using Value = std::variant<std::int64_t, std::uint64_t, double, Id>;

  // Adds an argument to a scope or a graph. No other event's may come between those of one event.
  void Add(Id name, Value value, Result& result) {
    if (result.arguments() == 0) result.set_arguments(static_cast<Id>(arguments_.size() + 1));
    arguments_.push_back({result.arguments(), name, value});
  }

  // Calls `visit(name, value)` for each argument of `result`, in order.
  template <class Visit>
  void ForEach(const Result& result, Visit visit) const {
    const Id list = result.arguments();
    for (Id i = list - 1; i < arguments_.size() && arguments_[i].list == list; ++i)
      visit(arguments_[i].name, arguments_[i].value);
  }

  void Clear() { arguments_.clear(); }

 private:
  struct Argument {
    Id list;  // One more than the place of its event's first argument.
    Id name;  // In ProfileData::strings.
    Value value;
  };

  std::vector<Argument> arguments_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_ARGUMENT_TABLE_H_
