// The inside of a Profile. A producer fills in the first group of members, and calls Finish.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/big_vector.h"

namespace keyway::profiler::internal {

inline constexpr std::string_view kStepPrefix = "ProfilerStep#";
inline constexpr std::string_view kAllocationName = "[memory]";

inline bool IsStep(std::string_view name) { return absl::StartsWith(name, kStepPrefix); }

// The name under which an event is added up: its own, except that all steps share one.
inline std::string_view GroupName(std::string_view name) {
  return IsStep(name) ? "ProfilerStep*" : name;
}

// A thread of a process, or a stream of a device.
struct Track {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
  bool is_device = false;
  std::string name;
  // In the job. Ids and correlations mean nothing across ranks.
  int rank = 0;
  std::string process_name = {};  // If empty, the profile's.
};

struct Sequence {
  std::int64_t number = 0;
  bool is_backward = false;
  Index forward = kNone;  // For a backward event, if its forward one is in the profile.
};

struct ProfileData {
  static const ProfileData& Of(const Profile& profile);

  // Derives the last group of members, after which the data never changes.
  static Profile Finish(std::unique_ptr<ProfileData> data);

  KinetoEvent View(Index index) const { return {this, &results[index]}; }

  // The innermost operator, scope or graph above `result`, or kNone.
  Index OwnerOf(const Result& result) const;

  std::optional<std::int64_t> GraphIdOf(const Result& result) const {
    if (result.graph == kNone) return std::nullopt;
    return std::get<GraphPayload>(results[result.graph].payload).id;
  }

  // Each gives the id of a stack, whose innermost frame comes first: from the bytes of an array of
  // return addresses that ends in their support::CodeVersion(), or from its frames' texts. Empty
  // frames are left out.
  Id AddNativeStack(std::string_view addresses);
  Id AddTextStack(absl::Span<const std::string_view> frames);

  bool IsNativeStack(Id stack) const;

  // A stack's frames as text, innermost first.
  std::vector<std::string> Frames(Id stack) const;

  support::BigVector<Result> results;
  std::vector<Track> tracks;
  TextTable strings;
  TextTable inputs;  // As InputEncoder writes them.
  TextTable stacks;  // As the two functions above write them.
  AttributeTable attributes;
  std::vector<Sequence> sequences{1};
  std::string process_name;
  std::string device_name;
  std::vector<Attributes> device_properties;
  std::uint64_t dropped_events = 0;
  std::vector<std::string> warnings;
  // Whether any two events on a thread overlap without one being inside the other.
  bool has_overlaps = false;
  // From a trace: its `distributedInfo` less the rank, and the top-level keys that keyway ignores.
  Attributes job;
  Attributes metadata;

  support::BigVector<Index> order;  // By start, and then longest first.
  std::vector<Index> frame_order;   // The Python frames, in the same order.
  Forest forest;
};

// Sorts results by start and then longest first, keeping the order of those that tie.
void SortByStart(const ProfileData& data, absl::Span<Index> indices);

// Removes the results from `first` on that `keep` refuses, and any links to them.
void KeepResults(ProfileData& data, Index first, absl::FunctionRef<bool(Index)> keep);

// Gives each backward event of these its forward one: the latest before it with its number.
void LinkSequences(ProfileData& data, Index first);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
