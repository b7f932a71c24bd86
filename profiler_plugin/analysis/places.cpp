#include "keyway/profiler_plugin/analysis/places.h"

#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

std::vector<Index> FindForwardEvents(const ProfileData& data) {
  std::vector<Index> forward(data.results.size(), kNone);
  for (const Index index : data.order) {
    const Result& result = data.results[index];
    const Index own = data.sequences[result.sequence()].forward;
    if (own == kNone) continue;
    forward[index] = own;
    // PyTorch's engine puts a range with no number around each node.
    if (result.parent != kNone && IsEngineRange(data.strings[data.results[result.parent].name]))
      forward[result.parent] = own;
  }
  const auto enter = [&](Index index) {
    const Index parent = data.results[index].parent;
    if (parent != kNone && forward[parent] != parent) forward[index] = forward[parent];
    if (forward[index] == kNone) forward[index] = index;
  };
  data.Walk(enter, [](Index /*index*/) {});
  return forward;
}

Places::Places(const ProfileData& data, const SummaryOptions& by)
    : data_(data), by_(by), forward_(FindForwardEvents(data)), paths_(data.results.size()) {
  const auto enter = [this](Index index) {
    const Result& result = data_.results[index];
    const Id outer = result.parent != kNone ? paths_[result.parent] : 0;
    const bool is_scope = result.kind() == EventKind::kScope || result.kind() == EventKind::kGraph;
    paths_[index] = is_scope && !IsStep(data_.strings[result.name]) ? PathTo(outer, result) : outer;
  };
  data.Walk(enter, [](Index /*index*/) {});
}

Id Places::PathTo(Id outer, const Result& scope) {
  const std::string& name = data_.strings[scope.name];
  std::string label = name;
  data_.arguments.ForEach(scope, [&](Id argument, ArgumentTable::Value value) {
    const Id* const text = std::get_if<Id>(&value);
    if (text != nullptr && data_.strings[argument] == "label") label = data_.strings[*text];
  });
  const auto [found, is_new] =
      path_ids_.try_emplace({outer, absl::StrCat(scope.name, " ", label)}, known_paths_.size());
  if (is_new) {
    // Scopes may recurse without end, and a path must not grow with them.
    const std::string& before = known_paths_[outer].names;
    known_paths_.push_back(
        {before.size() > 1000 ? before : absl::StrCat(before, outer == 0 ? "" : ".", name), label});
  }
  return found->second;
}

Id Places::Of(Index event) {
  const Result& result = data_.results[event];
  Index source = forward_[event];
  // Device work and runtime calls have no stack of their own.
  if (!data_.results[source].can_own() && data_.OwnerOf(result) != kNone)
    source = data_.OwnerOf(result);
  const auto* const op = result.As<OperatorPayload>();
  const std::tuple<Id, Id, Id, int> key(
      by_.group_by_line || by_.group_by_module ? data_.results[source].stack : 0,
      by_.group_by_module || by_.group_by_label ? paths_[source] : 0,
      by_.group_by_dtype && op != nullptr ? op->inputs : 0, data_.tracks[result.track].rank);
  const auto [found, is_new] = ids_.try_emplace(key, places_.size());
  if (is_new) places_.push_back(std::apply([this](auto... parts) { return Make(parts...); }, key));
  return found->second;
}

Places::Place Places::Make(Id stack, Id path, Id inputs, int rank) const {
  const std::vector<std::string> texts = data_.PythonFrames(stack);
  const std::vector<std::string_view> frames(texts.begin(), texts.end());
  std::string dtype;
  for (const Input& input :
       inputs != 0 ? DecodeInputs(data_.inputs[inputs]) : std::vector<Input>()) {
    const Input& first = input.elements.empty() ? input : input.elements[0];
    if (dtype.empty() && first.kind == Input::Kind::kTensor) dtype = first.dtype;
  }
  return {UsersLine(frames), frames.empty() ? known_paths_[path].names : ModuleOf(frames),
          known_paths_[path].label, dtype, rank};
}

void Places::Spell(Id place, FunctionEvent& row) const {
  const auto& [line, module, label, dtype, rank] = places_[place];
  if (by_.group_by_line) row.line = line;
  if (by_.group_by_module) row.module = module;
  if (by_.group_by_label) row.label = label;
  if (by_.group_by_dtype) row.dtype = dtype;
  if (by_.group_by_rank) row.rank = rank;
}

}  // namespace keyway::profiler::internal
