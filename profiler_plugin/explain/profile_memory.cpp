#include "keyway/profiler_plugin/explain/profile_memory.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/model/memory_counters.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

namespace {

struct Entry {
  Index index;
  MemoryLedger::Change change;
  std::int64_t failed_bytes = 0;
};

// Reads the counters of a process's allocators.
class TotalsFinder {
 public:
  TotalsFinder(const ProfileData& data, const Track& process) {
    for (const CounterValue& counter : data.counters) {
      const Track& track = data.tracks[counter.track];
      if (track.rank == process.rank && track.pid == process.pid && counter.value >= 0 &&
          counter.value < 0x1p63)
        counters_[data.strings[counter.name]].emplace_back(
            counter.ns, static_cast<std::int64_t>(counter.value));
    }
  }

  // Gives the entries of one device, in one unbroken recording, their allocator's totals. Returns
  // false if what was allocated before them is not known.
  bool Fill(int device, const std::vector<Entry*>& entries) {
    // The total is the sum of the entries so far, and an offset that only a counter changes.
    std::uint64_t sum = 0;
    std::optional<std::uint64_t> offset;
    std::size_t first_with_offset = entries.size();
    std::uint64_t first_offset = 0;
    std::vector<std::uint64_t> sums;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      MemoryLedger::Change& change = entries[i]->change;
      sums.push_back(sum += change.bytes);
      const bool is_last_of_its_time =
          i + 1 == entries.size() || entries[i + 1]->change.time != change.time;
      const std::int64_t allocated = ValueAt(MemoryCounter::kAllocated, device, change.time);
      if (allocated >= 0 && is_last_of_its_time) {
        if (!offset) first_with_offset = i, first_offset = allocated - sum;
        offset = allocated - sum;
      }
      if (offset) change.allocated = static_cast<std::int64_t>(*offset + sum);
      change.reserved = ValueAt(MemoryCounter::kReserved, device, change.time);
      if (change.bytes == 0)
        entries[i]->failed_bytes = ValueAt(MemoryCounter::kFailed, device, change.time);
    }
    if (!offset) first_offset = FreedWithoutAllocation(entries);
    for (std::size_t i = 0; i < (offset ? first_with_offset : 1); ++i)
      entries[i]->change.allocated = static_cast<std::int64_t>(first_offset + sums[i]);
    return offset.has_value();
  }

 private:
  // The last value that has exactly this time, or -1.
  std::int64_t ValueAt(MemoryCounter counter, int device, std::int64_t ns) {
    auto& values = by_device_[{counter, device}];
    if (values == nullptr) values = &counters_[CounterName(counter, device)];
    const auto after = std::partition_point(values->begin(), values->end(),
                                            [ns](auto each) { return each.first <= ns; });
    return after != values->begin() && after[-1].first == ns ? after[-1].second : -1;
  }

  static std::uint64_t FreedWithoutAllocation(const std::vector<Entry*>& entries) {
    support::HashSet<std::uint64_t> live;
    std::uint64_t bytes = 0;
    for (const Entry* entry : entries) {
      if (entry->change.bytes > 0) live.insert(entry->change.address);
      if (entry->change.bytes < 0 && live.erase(entry->change.address) == 0)
        bytes -= entry->change.bytes;
    }
    return bytes;
  }

  using Values = std::vector<std::pair<std::int64_t, std::int64_t>>;  // By time.
  std::map<std::string, Values> counters_;
  std::map<std::pair<MemoryCounter, int>, const Values*> by_device_;
};

// Finds the holders of allocations, and feeds them to one ledger.
class LedgerFeeder {
 public:
  LedgerFeeder(const ProfileData& data, const std::vector<Index>& forward)
      : data_(data), forward_(forward) {}

  void Add(const Entry& entry) {
    const MemoryLedger::Change& change = entry.change;
    if (change.bytes > 0) ledger.Allocate(change, HolderOf(entry));
    if (change.bytes < 0) ledger.Free(change, [&] { return PhaseAt(entry.index); });
    if (entry.failed_bytes <= 0) return;
    MemoryLedger::Change wanted = change;
    wanted.bytes = entry.failed_bytes;
    ledger.Fail(wanted, HolderOf(entry));
  }

  MemoryLedger::Description Describe() const {
    return ledger.Describe([this](MemoryLedger::HolderId id) { return names_[id]; }, 1e-3,
                           data_.device_name.empty() ? "CUDA" : data_.device_name);
  }

  MemoryLedger ledger;

 private:
  // Deeper events than these add nothing, and would make the work grow with the square of the
  // depth.
  static constexpr int kMostEvents = 64;

  // Calls `visit` with `index` and the events around it, innermost first.
  template <class Visit>
  void Climb(Index index, Visit visit) const {
    for (int depth = 0; index != kNone && depth < kMostEvents;
         ++depth, index = data_.results[index].parent)
      visit(data_.results[index]);
  }

  Id StackOf(Index index) const {
    Id stack = 0;
    Climb(index, [&](const Result& each) { stack = stack != 0 ? stack : each.stack; });
    return stack;
  }

  std::size_t KeyOf(Index index) const {
    std::size_t key = StackOf(index);
    Climb(index, [&](const Result& each) {
      if (!IsStep(data_.strings[each.name])) key = absl::HashOf(key, each.name);
    });
    return key;
  }

  template <class Use>
  auto WithMoment(Index index, Use use) const {
    Moment moment;
    std::vector<OpenEvent> events;
    Climb(index, [&](const Result& each) {
      if (each.can_own() && !each.is_python_frame) events.push_back(OpenEventOf(data_, each));
      moment.is_backward |= data_.sequences[each.sequence()].is_backward;
    });
    std::reverse(events.begin(), events.end());
    const std::vector<std::string> texts = data_.PythonFrames(StackOf(index));
    const std::vector<std::string_view> frames(texts.begin(), texts.end());
    moment.events = events;
    moment.stack = frames;
    return use(moment);
  }

  Phase PhaseAt(Index index) {
    const auto [known, is_new] = phases_.try_emplace(KeyOf(index));
    if (is_new)
      known->second = WithMoment(index, [](const Moment& moment) { return PhaseOf(moment); });
    return known->second;
  }

  // What a backward event allocates is charged to the place of its forward one.
  MemoryLedger::HolderId HolderOf(const Entry& entry) {
    const Index place = forward_[entry.index];
    const auto [known, is_new] = holders_.try_emplace(
        {KeyOf(entry.index), place != entry.index ? KeyOf(place) : 0, entry.change.device});
    if (!is_new) return known->second;
    MemoryLedger::Names names = WithMoment(place, [](const Moment& moment) {
      return MemoryLedger::Names{SiteOf(moment).line, ModuleOf(moment), "", IsInAModule(moment)};
    });
    known->second = WithMoment(entry.index, [&](const Moment& moment) {
      names.op = SiteOf(moment).event;
      return ledger.AddHolder(entry.change.device, PhaseOf(moment), MakesParameters(moment));
    });
    if (known->second != MemoryLedger::kNoHolder) names_.push_back(std::move(names));
    return known->second;
  }

  const ProfileData& data_;
  const std::vector<Index>& forward_;
  support::HashMap<std::tuple<std::size_t, std::size_t, int>, MemoryLedger::HolderId> holders_;
  support::HashMap<std::size_t, Phase> phases_;
  std::vector<MemoryLedger::Names> names_;
};

// The allocations of a process, split where steps were skipped. What was freed then is not known,
// so each recording stands alone.
std::vector<std::vector<Entry>> RecordingsOf(const ProfileData& data, const Track& process,
                                             const std::vector<StepEnd>& steps) {
  std::vector<std::vector<Entry>> recordings(1);
  auto step = steps.begin();
  for (const Index index : data.order) {
    const Result& result = data.results[index];
    const auto* const allocation = result.As<AllocationPayload>();
    const Track& track = data.tracks[result.track];
    if (allocation == nullptr || track.rank != process.rank || track.pid != process.pid) continue;
    for (; step != steps.end() && step->ns <= result.start_ns; ++step) {
      if (step->follows_a_gap && !recordings.back().empty()) recordings.emplace_back();
    }
    recordings.back().push_back({index,
                                 {allocation->address, allocation->bytes,
                                  std::max(int{allocation->device}, -1), result.start_ns}});
  }
  return recordings;
}

std::int64_t HighestPeak(const MemoryLedger::Description& description) {
  std::int64_t peak = -1;
  for (const MemoryUse& use : description.uses)
    peak = std::max(peak, use.failed_bytes > 0 ? INT64_MAX : use.peak);
  return peak;
}

}  // namespace

MemoryLedger::Description MemoryOf(const ProfileData& data, Index track,
                                   const std::vector<StepEnd>& steps,
                                   const std::vector<Index>& forward, bool at_failure) {
  std::vector<std::vector<Entry>> recordings = RecordingsOf(data, data.tracks[track], steps);
  if (recordings[0].empty()) return {};
  TotalsFinder totals(data, data.tracks[track]);
  MemoryLedger::Description highest;
  auto step = steps.begin();
  for (std::vector<Entry>& entries : recordings) {
    std::map<int, std::vector<Entry*>> by_device;
    for (Entry& entry : entries) by_device[entry.change.device].push_back(&entry);
    bool knows_earlier = true;
    for (const auto& [device, own] : by_device) knows_earlier &= totals.Fill(device, own);
    while (at_failure && !entries.empty() && entries.back().failed_bytes <= 0) entries.pop_back();
    if (entries.empty()) continue;

    LedgerFeeder feeder(data, forward);
    for (const Entry& entry : entries) {
      for (; step != steps.end() && step->ns <= entry.change.time; ++step)
        feeder.ledger.EndSteps(step->source, step->count);
      feeder.Add(entry);
    }
    for (; !at_failure && step != steps.end() && !step->follows_a_gap; ++step)
      feeder.ledger.EndSteps(step->source, step->count);
    if (at_failure) feeder.ledger.TakeNowAsPeak(entries.back().change.device);
    MemoryLedger::Description own = feeder.Describe();
    for (std::size_t i = 0; at_failure && i < own.uses.size(); ++i) {
      if (feeder.ledger.TotalsOf(i).device == entries.back().change.device)
        std::swap(own.uses[0], own.uses[i]);
    }
    if (!knows_earlier)
      own.notes.emplace_back(
          "Of the memory that was allocated before profiling began, only what was then freed is "
          "known.");
    if (HighestPeak(own) >= HighestPeak(highest)) highest = std::move(own);
  }
  // A free that was dropped would pass for a leak.
  for (MemoryUse& use : highest.uses) {
    if (data.dropped_events > 0) use.growth_per_step = 0, use.growth_line.clear();
  }
  return highest;
}

}  // namespace keyway::profiler::internal
