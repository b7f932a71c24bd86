#include "keyway/profiler_plugin/model/profile_data.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/big_vector.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/stack_trace.h"

namespace keyway::profiler::internal {
namespace {

// An entry of ProfileData::stacks has one of two forms. A C++ stack is kNativeStackMark followed by
// the raw addresses. A text stack is the frames' texts, each preceded by kFrameMark.
constexpr std::string_view kNativeStackMark = "@";
constexpr std::string_view kFrameMark("\0", 1);

// Fills in ProfileData::graphs. From each result it climbs to the first ancestor that is a graph or
// is already known, and then records the answer along that path, so the total time is linear.
void FindGraphs(ProfileData& data) {
  constexpr Index kUnknown = kNone - 1;
  data.graphs.assign(data.results.size(), kUnknown);
  for (Index first = 0; first < data.results.size(); ++first) {
    Index top = first;
    while (top != kNone && data.graphs[top] == kUnknown &&
           data.results[top].kind() != EventKind::kGraph)
      top = data.ParentOf(data.results[top]);
    if (top != kNone && data.graphs[top] == kUnknown) data.graphs[top] = top;
    for (Index index = first; index != top; index = data.ParentOf(data.results[index]))
      data.graphs[index] = top != kNone ? data.graphs[top] : kNone;
  }
}

std::uint64_t CountEvents(const ProfileData& undecoded) {
  std::uint64_t count = 0;
  for (const auto& recording : undecoded.recordings) count += recording->size().events;
  return count;
}

std::unique_ptr<ProfileData> DecodeAll(const ProfileData& undecoded) {
  try {
    std::unique_ptr<ProfileData> data = undecoded.Decode();
    data->Derive();
    if (data->with_flops) data->CountFlopsOnce();
    return data;
  } catch (const std::bad_alloc&) {
    const std::uint64_t count = CountEvents(undecoded);
    throw Error(absl::StrCat(
        "keyway: out of memory while building the profile's ", count, " events, which need about ",
        (count * kBytesForAResult) >> 20,
        " MiB. A table and an exported trace need far less. Otherwise lower max_bytes (max= in "
        "KEYWAY_PROFILE), or use a ring or a schedule."));
  }
}

}  // namespace

const ProfileData& ProfileData::Undecoded(const Profile& profile) {
  static const absl::NoDestructor<ProfileData> kEmpty;
  return profile.data_ != nullptr ? *profile.data_ : *kEmpty;
}

std::unique_ptr<ProfileData> ProfileData::Decode() const {
  // Each thread may add a last step.
  const std::uint64_t count = CountEvents(*this);
  const std::uint64_t most = count + (count / 64) + 64;
  if (most >= kNone) throw std::bad_alloc();
  auto data = std::make_unique<ProfileData>();
  data->CopyHeader(*this);
  data->results.reserve(most);
  support::Prefault(data->results.data(), count * sizeof(Result));
  for (const auto& recording : recordings) recording->Decode(*data);
  LinkSequences(*data, 0);
  return data;
}

const ProfileData& ProfileData::Of(const Profile& profile) {
  const ProfileData& data = Undecoded(profile);
  if (data.recordings.empty()) return data;
  const std::scoped_lock lock(data.mutex_);
  if (data.decoded_ == nullptr) data.decoded_ = DecodeAll(data);
  return *data.decoded_;
}

void ProfileData::CopyHeader(const ProfileData& other) {
  process_name = other.process_name;
  device_name = other.device_name;
  device_properties = other.device_properties;
  dropped_events = other.dropped_events;
  warnings = other.warnings;
  with_flops = other.with_flops;
}

void ProfileData::ClearEvents() {
  results.clear();
  for (TextTable* const table : {&strings, &inputs, &stacks}) table->Clear();
  attributes.Clear();
  arguments.Clear();
  dispatches = {};
  sequences.resize(1);
  adoptions.clear();
  counters.clear();
  order.clear();
  frame_order.clear();
  is_order_depth_first = true;
  graphs.clear();
}

Id DispatchTable::Add(Dispatch dispatch) {
  // Reserve first, so that running out of memory cannot leave an id in `ids_` without its value.
  values_.reserve(absl::bit_ceil(values_.size() + 1));
  const auto [entry, is_new] = ids_.try_emplace(
      {dispatch.overload, dispatch.key, dispatch.backend, dispatch.fell_back_from}, values_.size());
  if (is_new) values_.push_back(dispatch);
  return entry->second;
}

void ProfileData::Derive() {
  support::ReserveToFill(order, results.size());
  order.resize(results.size());
  std::iota(order.begin(), order.end(), Index{0});
  SortByStart(*this, absl::MakeSpan(order));

  // One pass separates the Python frames, looks for graphs and checks whether the order is depth
  // first. Separate passes would be slower, since a large profile does not fit in the cache.
  bool has_graphs = false;
  std::size_t count = 0;
  Index previous = kNone;
  for (const Index index : order) {
    const Result& result = results[index];
    if (result.is_python_frame) {
      frame_order.push_back(index);
      continue;
    }
    order[count++] = index;
    has_graphs |= result.kind() == EventKind::kGraph;
    if (!is_order_depth_first) continue;
    // In a depth-first order, each result's parent is the previous result or an ancestor of it.
    while (previous != result.parent && previous != kNone) previous = results[previous].parent;
    is_order_depth_first = std::exchange(previous, index) == result.parent;
  }
  order.resize(count);
  if (has_graphs) FindGraphs(*this);
  std::stable_sort(counters.begin(), counters.end(),
                   [](const CounterValue& a, const CounterValue& b) { return a.ns < b.ns; });
}

void ProfileData::CountFlopsOnce() {
  const auto has_flops = [](const Result& result) {
    return result.kind() == EventKind::kOperator && result.As<OperatorPayload>()->flops > 0;
  };
  if (std::none_of(results.begin(), results.end(), has_flops)) return;
  std::vector<std::uint64_t> inside;  // For each open operator that has FLOPs.
  const auto enter = [&](Index index) {
    if (has_flops(results[index])) inside.push_back(0);
  };
  Walk(enter, [&](Index index) {
    if (!has_flops(results[index])) return;
    auto* const op = results[index].As<OperatorPayload>();
    const std::uint64_t flops = std::max(std::uint64_t{op->flops}, inside.back());
    inside.pop_back();
    op->flops = inside.empty() ? flops : 0;
    if (!inside.empty()) inside.back() += flops;
  });
}

Profile ProfileData::Finish(std::unique_ptr<ProfileData> data) {
  data->Derive();
  data->CountFlopsOnce();
  Profile profile;
  profile.data_ = std::move(data);
  return profile;
}

const Adoption* ProfileData::AdoptionOf(const Result& result) const {
  if (!result.is_adopted) return nullptr;
  return &*std::partition_point(
      adoptions.begin(), adoptions.end(),
      [child = IndexOf(result)](const Adoption& each) { return each.child < child; });
}

Index ProfileData::ParentOf(const Result& result) const {
  const Adoption* const adoption = AdoptionOf(result);
  return adoption != nullptr && adoption->parent != kNone ? adoption->parent : result.parent;
}

std::vector<Index> ProfileData::ChildrenOf(Index parent) const {
  {
    const std::scoped_lock lock(mutex_);
    if (!children_)
      children_.emplace(results.size(), order,
                        [this](Index index) { return ParentOf(results[index]); });
  }
  std::vector<Index> children;
  children_->ForEachChild(parent, [&children](Index child) { children.push_back(child); });
  return children;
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

bool ProfileData::IsTooLargeToDecode() const {
  std::size_t bytes = 0;
  std::size_t cap = std::size_t{8} << 20;  // Pieces take about as much.
  for (const auto& recording : recordings) {
    if (recording->has_device_records()) return false;
    bytes += recording->size().bytes + (recording->size().events * kBytesForAResult);
    cap = std::max(cap, recording->size().max_bytes);
  }
  return bytes > cap;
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
  const bool is_cut = addresses.size() >= kMaxNativeFrames;
  if (is_cut) addresses.resize(kMaxNativeFrames - 1);
  std::vector<std::string> frames = support::Symbolize(addresses, code_version);
  if (is_cut) frames.emplace_back(kCutFrame);
  return frames;
}

void SortByStart(const ProfileData& data, absl::Span<Index> indices) {
  const auto before = [&results = data.results](Index a, Index b) {
    return results[a].start_ns != results[b].start_ns ? results[a].start_ns < results[b].start_ns
                                                      : results[a].end_ns > results[b].end_ns;
  };
  // The indices arrive as a few sorted runs, about one for each thread, so merging the runs is
  // faster than a full sort.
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
  std::vector<Index> new_indices(results.size() - first);
  Index count = first;
  for (Index index = first; index < results.size(); ++index) {
    new_indices[index - first] = keep(index) ? count++ : kNone;
  }
  const auto remap = [&](Index& link) {
    if (link != kNone && link >= first) link = new_indices[link - first];
  };
  for (Index index = first; index < results.size(); ++index) {
    if (new_indices[index - first] == kNone) continue;
    Result& result = results[new_indices[index - first]] = results[index];
    remap(result.parent);
    if (auto* const activity = result.As<DevicePayload>()) remap(activity->launch);
    if (result.sequence() != 0) remap(data.sequences[result.sequence()].forward);
  }
  results.resize(count);
  for (Adoption& adoption : data.adoptions) {
    remap(adoption.child);
    remap(adoption.parent);
  }
  data.adoptions.erase(std::remove_if(data.adoptions.begin(), data.adoptions.end(),
                                      [](const Adoption& each) { return each.child == kNone; }),
                       data.adoptions.end());
}

Result& CopyResult(const ProfileData& from, const Result& result, Index track, ProfileData& to) {
  const auto text = [&](Id id) { return to.strings.Add(from.strings[id]); };
  Result& copy = to.results.emplace_back(result);
  copy.name = text(result.name);
  copy.stack = to.stacks.Add(from.stacks[result.stack]);
  copy.track = track;
  copy.parent = kNone;
  copy.is_adopted = false;
  copy.set_arguments(0);
  from.arguments.ForEach(result, [&](Id name, ArgumentTable::Value value) {
    if (Id* const id = std::get_if<Id>(&value)) *id = text(*id);
    to.arguments.Add(text(name), value, copy);
  });
  if (auto* const op = copy.As<OperatorPayload>()) {
    const Dispatch dispatch = from.DispatchOf(result);
    op->dispatch = to.dispatches.Add({text(dispatch.overload), text(dispatch.key),
                                      text(dispatch.backend), text(dispatch.fell_back_from)});
    op->inputs = to.inputs.Add(from.inputs[op->inputs]);
  }
  if (result.sequence() != 0) {
    const AutogradSequence& sequence = from.sequences[result.sequence()];
    copy.set_sequence(static_cast<Id>(to.sequences.size()));
    to.sequences.push_back({sequence.number, sequence.is_backward});
  }
  return copy;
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
    AutogradSequence& sequence = data.sequences[data.results[index].sequence()];
    const std::pair key(data.tracks[data.results[index].track].rank, sequence.number);
    if (!sequence.is_backward) {
      forward[key] = index;
    } else if (const auto found = forward.find(key); found != forward.end()) {
      sequence.forward = found->second;
    }
  }
}

}  // namespace keyway::profiler::internal
