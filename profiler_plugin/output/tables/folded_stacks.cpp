#include "keyway/profiler_plugin/output/tables/folded_stacks.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace {

using internal::Id;
using internal::Index;
using internal::kNone;
using internal::ProfileData;
using internal::Result;

// Each line repeats its ancestors, so without a limit the output grows with the depth squared.
constexpr std::size_t kMaxDepth = 256;

// A distinct path from a root of the event tree. Events with the same path are added together.
struct Path {
  Index parent;  // The index of the parent path, or kNone.
  Id name;
  Id stack;        // The stack to insert before the name, or 0 for none.
  Id outer_stack;  // The stack of the nearest ancestor that has one.
  double ns;
};

// Each result's own time under `metric`, not counting its children's.
std::vector<double> Weights(const ProfileData& data, StackMetric metric) {
  if (const std::vector<std::int64_t> shared_out = SelfTimesIfOverlapping(data);
      !shared_out.empty() && metric == StackMetric::kSelfCpuTime) {
    return {shared_out.begin(), shared_out.end()};
  }
  std::vector<double> weights(data.results.size());
  for (const Index index : data.order) {
    const Result& result = data.results[index];
    const auto ns = static_cast<double>(result.duration_ns());
    if (metric == StackMetric::kDeviceTime) {
      if (result.kind() == EventKind::kDeviceActivity) weights[index] = ns;
    } else if (result.is_cpu_time() && !result.is_async) {
      weights[index] += ns;
      if (result.parent != kNone) weights[result.parent] -= ns;
    }
  }
  for (double& weight : weights) weight = std::max(weight, 0.0);
  return weights;
}

std::vector<Path> GatherPaths(const ProfileData& data, StackMetric metric) {
  const std::vector<double> weights = Weights(data, metric);
  std::vector<Path> paths;
  support::HashMap<std::tuple<Index, Id, Id>, Index> known;
  std::vector<Index> open = {kNone};
  const auto enter = [&](Index index) {
    const Result& result = data.results[index];
    if (open.size() > kMaxDepth) {
      paths[open.back()].ns += weights[index];
      return open.push_back(open.back());
    }
    const Path* const outer = open.back() != kNone ? &paths[open.back()] : nullptr;
    const Id outer_stack = outer == nullptr    ? 0
                           : outer->stack != 0 ? outer->stack
                                               : outer->outer_stack;
    // A nested event's C++ stack would mostly repeat the outer event's kernel, so it is skipped. A
    // nested Python stack is kept, because it shows new code.
    const bool adds_frames = outer_stack == 0 || !data.IsNativeStack(result.stack);
    const Path path{open.back(), result.name, adds_frames ? result.stack : 0, outer_stack, 0};
    const auto [entry, is_new] =
        known.emplace(std::tuple(path.parent, path.name, path.stack), paths.size());
    if (is_new) paths.push_back(path);
    paths[entry->second].ns += weights[index];
    open.push_back(entry->second);
  };
  data.Walk(enter, [&](Index) { open.pop_back(); });
  return paths;
}

}  // namespace

internal::FoldedStacks internal::FoldStacks(const Profile& profile, StackMetric metric) {
  const ProfileData& data = ProfileData::Of(profile);
  const std::vector<Path> paths = GatherPaths(data, metric);
  std::vector<std::string> texts;
  FoldedStacks lines;
  texts.reserve(paths.size());
  for (const Path& path : paths) {
    std::string& text = texts.emplace_back(path.parent == kNone ? "" : texts[path.parent]);
    const auto add = [&text](std::string_view frame) {
      absl::StrAppend(&text, text.empty() ? "" : ";", frame.empty() ? "(unnamed)" : "",
                      absl::StrReplaceAll(support::Printable(frame), {{";", ":"}}));
    };
    const std::vector<std::string> frames = data.Frames(path.stack);
    const std::vector<std::string> outer = data.Frames(frames.empty() ? 0 : path.outer_stack);
    // Add only the frames that the outer stack has not already put in the path.
    std::for_each(std::mismatch(frames.rbegin(), frames.rend(), outer.rbegin(), outer.rend()).first,
                  frames.rend(), add);
    add(internal::GroupName(data.strings[path.name]));
    if (path.ns > 0) lines[text] += path.ns;
  }
  return lines;
}

std::string internal::FormatLines(const FoldedStacks& stacks) {
  std::string out;
  for (const auto& [text, ns] : stacks) absl::StrAppendFormat(&out, "%s %.0f\n", text, ns);
  return out;
}

std::string FormatFoldedStacks(const Profile& profile, StackMetric metric) {
  return internal::FormatLines(internal::FoldStacks(profile, metric));
}

void ExportFoldedStacks(const Profile& profile, const std::string& path, StackMetric metric) {
  internal::OutputFile file(path);
  file.Write(FormatFoldedStacks(profile, metric));
  file.Commit();
}

bool TryExportFoldedStacks(const Profile& profile, const std::string& path, std::string* error,
                           StackMetric metric) noexcept {
  return support::Try(error, [&] { ExportFoldedStacks(profile, path, metric); });
}

}  // namespace keyway::profiler
