#include "keyway/profiler_plugin/analysis/torch_rules.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {
namespace {

bool IsLeftOut(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"profiler::_record_function_enter",
                                                      "profiler::_record_function_enter_new",
                                                      "profiler::_record_function_exit",
                                                      "aten::is_leaf",
                                                      "aten::output_nr",
                                                      "aten::_version"};
  return std::find(kNames.begin(), kNames.end(), name) != kNames.end();
}

struct Node {
  Index parent = kNone;
  Index merged_into = kNone;
  std::uint32_t children = 0;  // On its thread.
  bool lost_its_device_work = false;
};

}  // namespace

Forest TorchForest(const ProfileData& data) {
  const auto& results = data.results;
  const auto name_of = [&](Index i) { return GroupName(data.strings[results[i].name]); };
  std::vector<bool> left_out(data.strings.size());
  for (Id name = 0; name < left_out.size(); ++name) left_out[name] = IsLeftOut(data.strings[name]);

  std::vector<Index> kept;
  for (const Index index : data.order) {
    if (!left_out[results[index].name]) kept.push_back(index);
  }
  std::vector<Node> nodes(results.size());
  NestByTime(data, kept, [&](Index index, Index parent) {
    nodes[index].parent = parent;
    if (parent != kNone && results[index].is_cpu_time()) ++nodes[parent].children;
  });

  // Parents come before their children, so a chain of one name folds up in one pass.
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

  return {results.size(), kept, [&](Index index) {
            Index parent = nodes[index].parent;
            if (results[index].As<DevicePayload>() != nullptr) {
              parent = results[index].parent;
              if (parent == kNone || nodes[parent].lost_its_device_work ||
                  left_out[results[parent].name]) {
                return kNone;
              }
            }
            const bool merged = parent != kNone && nodes[parent].merged_into != kNone;
            return merged ? nodes[parent].merged_into : parent;
          }};
}

}  // namespace keyway::profiler::internal
