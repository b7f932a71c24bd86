#include "keyway/profiler_plugin/model/profile_data.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/stack_trace.h"

namespace keyway::profiler::internal {
namespace {

// An entry of ProfileData::stacks is the first mark and then addresses, or else each frame's text
// after the second mark.
constexpr std::string_view kNativeStackMark = "@";
constexpr std::string_view kFrameMark("\0", 1);

}  // namespace

const ProfileData& ProfileData::Of(const Profile& profile) {
  static const absl::NoDestructor<ProfileData> kEmpty;
  return profile.data_ != nullptr ? *profile.data_ : *kEmpty;
}

Profile ProfileData::Finish(std::unique_ptr<ProfileData> data) {
  auto& results = data->results;
  data->order.resize(results.size());
  std::iota(data->order.begin(), data->order.end(), Index{0});
  SortByStart(*data, absl::MakeSpan(data->order));

  const auto is_frame = [&results](Index index) { return results[index].is_frame; };
  std::copy_if(data->order.begin(), data->order.end(), std::back_inserter(data->frame_order),
               is_frame);
  if (!data->frame_order.empty()) {
    data->order.resize(std::remove_if(data->order.begin(), data->order.end(), is_frame) -
                       data->order.begin());
  }
  bool has_graphs = false;
  data->forest = Forest(results.size(), data->order, [&](Index index) {
    has_graphs |= results[index].kind() == EventKind::kGraph;
    return results[index].parent;
  });
  const auto set_graph = [&results](Index index) {
    Result& result = results[index];
    if (result.parent != kNone) result.graph = results[result.parent].graph;
    if (result.kind() == EventKind::kGraph) result.graph = index;
  };
  if (has_graphs) data->forest.Walk(set_graph, [](Index) {});

  Profile profile;
  profile.data_ = std::move(data);
  return profile;
}

Index ProfileData::OwnerOf(const Result& result) const {
  Index owner = result.parent;
  while (owner != kNone && !results[owner].can_own()) owner = results[owner].parent;
  return owner;
}

Id ProfileData::AddNativeStack(std::string_view addresses) {
  return addresses.empty() ? 0 : stacks.Add(absl::StrCat(kNativeStackMark, addresses));
}

Id ProfileData::AddTextStack(absl::Span<const std::string_view> frames) {
  std::string bytes;
  for (const std::string_view frame : frames) {
    if (!frame.empty()) absl::StrAppend(&bytes, kFrameMark, frame);
  }
  return stacks.Add(bytes);
}

bool ProfileData::IsNativeStack(Id stack) const {
  return absl::StartsWith(stacks[stack], kNativeStackMark);
}

std::vector<std::string> ProfileData::Frames(Id stack) const {
  std::string_view bytes = stacks[stack];
  if (!absl::ConsumePrefix(&bytes, kNativeStackMark)) {
    return absl::StrSplit(bytes, kFrameMark, absl::SkipEmpty());
  }
  std::vector<const void*> addresses(bytes.size() / sizeof(void*));
  std::memcpy(static_cast<void*>(addresses.data()), bytes.data(), bytes.size());
  const auto code_version = reinterpret_cast<std::uintptr_t>(addresses.back());
  addresses.pop_back();
  return support::Symbolize(addresses, code_version);
}

void SortByStart(const ProfileData& data, absl::Span<Index> indices) {
  const auto before = [&results = data.results](Index a, Index b) {
    return results[a].start_ns != results[b].start_ns ? results[a].start_ns < results[b].start_ns
                                                      : results[a].end_ns > results[b].end_ns;
  };
  // They come as a few sorted runs, about one for each thread, so merging those beats sorting.
  std::vector<Index*> runs;
  for (Index* start = indices.begin(); start != indices.end();) {
    runs.push_back(start);
    start = std::is_sorted_until(start, indices.end(), before);
  }
  const std::size_t count = runs.size();
  runs.push_back(indices.end());
  for (std::size_t width = 1; width < count; width *= 2) {
    for (std::size_t i = 0; i + width < count; i += 2 * width) {
      std::inplace_merge(runs[i], runs[i + width], runs[std::min(i + (2 * width), count)], before);
    }
  }
}

void KeepResults(ProfileData& data, Index first, absl::FunctionRef<bool(Index)> keep) {
  auto& results = data.results;
  std::vector<Index> new_places(results.size() - first);
  Index count = first;
  for (Index index = first; index < results.size(); ++index) {
    new_places[index - first] = keep(index) ? count++ : kNone;
  }
  const auto follow = [&](Index& link) {
    if (link != kNone && link >= first) link = new_places[link - first];
  };
  for (Index index = first; index < results.size(); ++index) {
    if (new_places[index - first] == kNone) continue;
    Result& result = results[new_places[index - first]] = results[index];
    follow(result.parent);
    if (auto* const activity = result.As<DevicePayload>()) follow(activity->launch);
    if (result.sequence() != 0) follow(data.sequences[result.sequence()].forward);
  }
  results.resize(count);
}

void LinkSequences(ProfileData& data, Index first) {
  if (data.sequences.size() == 1) return;
  std::vector<Index> numbered;
  for (Index index = first; index < data.results.size(); ++index) {
    if (data.results[index].sequence() != 0) numbered.push_back(index);
  }
  SortByStart(data, absl::MakeSpan(numbered));
  support::HashMap<std::pair<int, std::int64_t>, Index> forward;
  for (const Index index : numbered) {
    Sequence& sequence = data.sequences[data.results[index].sequence()];
    const std::pair key(data.tracks[data.results[index].track].rank, sequence.number);
    if (!sequence.is_backward) {
      forward[key] = index;
    } else if (const auto found = forward.find(key); found != forward.end()) {
      sequence.forward = found->second;
    }
  }
}

}  // namespace keyway::profiler::internal
