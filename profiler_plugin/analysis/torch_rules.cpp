#include "keyway/profiler_plugin/analysis/torch_rules.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

// Whether PyTorch omits this operator from its tables.
bool IsLeftOut(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"profiler::_record_function_enter",
                                                      "profiler::_record_function_enter_new",
                                                      "profiler::_record_function_exit",
                                                      "aten::is_leaf",
                                                      "aten::output_nr",
                                                      "aten::_version"};
  return std::find(kNames.begin(), kNames.end(), name) != kNames.end();
}

bool IsCollective(std::string_view name) {
  constexpr std::array<std::string_view, 5> kBackends = {"gloo:", "mpi:", "nccl:", "ucc:", "xccl:"};
  return std::any_of(kBackends.begin(), kBackends.end(), [name](std::string_view prefix) {
    return absl::StartsWith(name, prefix) && !absl::StrContains(name, "::");
  });
}

// Computes TorchTree::stacks.
std::vector<Id> BackwardStacks(const ProfileData& data, const Forest& forest) {
  const auto key_of = [&](const Result& result) {
    return std::pair(result.track, data.sequences[result.sequence()].number);
  };
  // Of the forward events that share a number, PyTorch takes the first.
  support::HashMap<std::pair<Index, std::int64_t>, Id> forward_stacks;
  for (const Index index : data.order) {
    const Result& result = data.results[index];
    if (result.sequence() != 0 && !data.sequences[result.sequence()].is_backward)
      forward_stacks.try_emplace(key_of(result), result.stack);
  }
  std::vector<Id> stacks(data.results.size());
  std::vector<std::optional<Id>> inherited = {std::nullopt};
  const auto enter = [&](Index index) {
    const Result& result = data.results[index];
    const AutogradSequence& sequence = data.sequences[result.sequence()];
    std::optional<Id> stack = inherited.back();
    // The autograd engine wraps each backward function in an event with the same sequence number.
    // That wrapper does not get the forward stack.
    if (sequence.is_backward && !IsEngineRange(data.strings[result.name])) {
      stack =
          sequence.forward != kNone ? forward_stacks[key_of(data.results[sequence.forward])] : 0;
    }
    stacks[index] = result.is_cpu_time() ? stack.value_or(result.stack) : 0;
    inherited.push_back(stack);
  };
  forest.Walk(enter, [&](Index /*index*/) { inherited.pop_back(); });
  return stacks;
}

struct Node {
  Index parent = kNone;
  Index merged_into = kNone;
  std::uint32_t children = 0;         // Counts only CPU events, not device work or allocations.
  bool lost_its_device_work = false;  // Set once a child has been merged into this event.
};

}  // namespace

TorchTree MakeTorchTree(const ProfileData& data, bool with_stacks) {
  const auto& results = data.results;
  const auto name_of = [&](Index i) { return GroupName(data.strings[results[i].name]); };
  std::vector<bool> left_out(data.strings.size());
  for (Id name = 0; name < left_out.size(); ++name) left_out[name] = IsLeftOut(data.strings[name]);

  std::vector<bool> is_collective(data.strings.size());
  for (Id name = 0; name < left_out.size(); ++name)
    is_collective[name] = IsCollective(data.strings[name]);
  TorchTree tree;
  tree.is_async.resize(results.size());
  std::vector<Index> kept(data.frame_order);
  for (const Index index : data.order) {
    tree.is_async[index] =
        results[index].is_async || (results[index].can_own() && is_collective[results[index].name]);
    if (!left_out[results[index].name]) kept.push_back(index);
  }
  SortByStart(data, absl::MakeSpan(kept));
  std::vector<Index> nested;
  std::copy_if(kept.begin(), kept.end(), std::back_inserter(nested),
               [&](Index index) { return !tree.is_async[index]; });

  std::vector<Node> nodes(results.size());
  NestByTime(data, nested, [&](Index index, Index parent) {
    // A Python frame has no row, so an allocation is charged to the nearest enclosing event.
    while (!results[index].is_cpu_time() && parent != kNone && results[parent].is_python_frame)
      parent = nodes[parent].parent;
    nodes[index].parent = parent;
    if (parent != kNone && results[index].is_cpu_time()) ++nodes[parent].children;
  });

  // Merge each only child into a parent of the same name. Parents come before their children in
  // `kept`, so one pass collapses a whole chain of such events.
  for (const Index index : kept) {
    const Index parent = nodes[index].parent;
    if (parent == kNone || !results[index].is_cpu_time() || nodes[parent].children != 1) continue;
    if (name_of(index) != name_of(parent)) continue;
    nodes[index].merged_into =
        nodes[parent].merged_into != kNone ? nodes[parent].merged_into : parent;
    nodes[parent].lost_its_device_work = true;
  }
  kept.erase(std::remove_if(kept.begin(), kept.end(),
                            [&](Index index) { return nodes[index].merged_into != kNone; }),
             kept.end());

  tree.forest = {results.size(), kept, [&](Index index) {
                   Index parent = nodes[index].parent;
                   if (results[index].As<DevicePayload>() != nullptr) {
                     parent = results[index].parent;
                     while (parent != kNone && tree.is_async[parent])
                       parent = data.OwnerOf(results[parent]);
                     if (parent == kNone || nodes[parent].lost_its_device_work ||
                         left_out[results[parent].name]) {
                       return kNone;
                     }
                   }
                   const bool merged = parent != kNone && nodes[parent].merged_into != kNone;
                   return merged ? nodes[parent].merged_into : parent;
                 }};
  if (with_stacks) tree.stacks = BackwardStacks(data, tree.forest);
  return tree;
}

}  // namespace keyway::profiler::internal
