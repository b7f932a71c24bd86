#include "keyway/profiler_plugin/explain/profile_accounts.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/analysis/device_time.h"
#include "keyway/profiler_plugin/analysis/places.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/thread_walk.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

namespace {

// For each rank, the thread that has the steps, or else the most time in events that are not of a
// backward pass.
std::map<int, Index> FindDrivers(const ProfileData& data) {
  std::vector<std::pair<bool, double>> weights(data.tracks.size(), {false, -1});
  for (const Index index : data.order) {
    const Result& result = data.results[index];
    if (!result.is_cpu_time() || result.is_async) continue;
    const OpenEvent event = OpenEventOf(data, result);
    auto& [has_steps, ns] = weights[result.track];
    has_steps |= IsStep(event.name) || IsOptimizerStep(event.name);
    ns = std::max(ns, 0.0);
    if (result.parent == kNone && result.can_own() && !IsBackwardEvent(event) &&
        !IsCollectiveEvent(event))
      ns += static_cast<double>(result.duration_ns());
  }
  std::map<int, Index> drivers;
  for (Index track = 0; track < weights.size(); ++track) {
    if (weights[track].second < 0) continue;
    Index& driver = drivers.try_emplace(data.tracks[track].rank, track).first->second;
    if (weights[track] > weights[driver]) driver = track;
  }
  return drivers;
}

// Each rank's busiest device, from the time that is given for that rank.
std::map<int, DeviceUse> DeviceUses(const ProfileData& data,
                                    const std::map<int, std::int64_t>& from_ns) {
  std::map<int, DeviceUse> uses;
  std::map<int, std::int64_t> devices;
  for (const DeviceTime& time : DeviceTimesFrom(data, from_ns)) {
    if (DeviceUse& use = uses[time.rank]; time.busy_us > use.busy_us) {
      use = {data.device_name.empty() ? "CUDA" : data.device_name, time.span_us, time.busy_us,
             time.communication_us - time.overlapped_us,           "",           0};
      devices[time.rank] = time.device;
    }
  }
  support::HashMap<std::pair<int, Id>, double> by_name;
  for (const Result& result : data.results) {
    const Track& track = data.tracks[result.track];
    if (result.kind() != EventKind::kDeviceActivity || track.pid != devices[track.rank]) continue;
    if (const auto from = from_ns.find(track.rank);
        from != from_ns.end() && result.start_ns < from->second)
      continue;
    const double us = by_name[{track.rank, result.name}] +=
        static_cast<double>(result.duration_ns()) / 1000;
    if (DeviceUse& use = uses[track.rank]; us > use.top_work_us)
      use.top_work = data.strings[result.name], use.top_work_us = us;
  }
  return uses;
}

// The share of the time spent getting data, compiling, or in long gaps between operators.
double ShareWithoutLaunches(const SiteTimes& sites) {
  double away_us = 0;
  for (const auto& [site, us] : sites) {
    if (site.phase == Phase::kData || site.phase == Phase::kCompile ||
        site.cause == Cause::kLongGap || site.cause == Cause::kComputes ||
        site.cause == Cause::kWaits)
      away_us += us;
  }
  return away_us > 0 ? away_us / TotalOf(sites) : 0;
}

std::vector<Account> SampledAccountsIn(const ProfileData& data) {
  for (const Attribute& each : data.metadata) {
    const auto* const text = std::get_if<std::string>(&each.value.held);
    if (each.key == kAccountKey && text != nullptr) return DecodeAccounts(*text);
  }
  return {};
}

}  // namespace

std::vector<Account> AccountsOf(const Profile& profile) {
  const ProfileData& data = ProfileData::Of(profile);
  const std::map<int, Index> drivers = FindDrivers(data);
  // A trace of several ranks has only the first one's account.
  if (std::vector<Account> sampled = SampledAccountsIn(data);
      !sampled.empty() && drivers.size() <= 1)
    return sampled;

  std::map<int, std::int64_t> steady_ns;
  std::map<int, double> starting_us;
  const std::vector<Index> forward = FindForwardEvents(data);
  std::vector<Account> accounts;
  for (const auto& [rank, track] : drivers) {
    WalkedThread walked = WalkThread(data, forward, track);
    steady_ns[rank] = walked.steady_ns;
    starting_us[rank] = walked.starting_us;
    Account& account = accounts.emplace_back(std::move(walked.account));
    account.rank = rank;
    account.process = data.tracks[track].pid;
  }
  std::map<int, DeviceUse> uses = DeviceUses(data, steady_ns);
  for (Account& account : accounts) {
    account.device = uses[account.rank];
    // The device is idle too while it waits for its first work, and after its last.
    if (DeviceUse& use = account.device; use.span_us > 0)
      use.span_us =
          std::max({use.span_us - starting_us[account.rank], use.busy_us, TotalOf(account.steady)});
  }
  for (const auto& [rank, use] : uses) {
    if (drivers.count(rank) > 0 || use.span_us == 0) continue;
    Account& account = accounts.emplace_back();
    account.rank = rank;
    account.device = use;
    account.steady[{Phase::kOutside, Cause::kUnknownGap, false, "", ""}] = use.span_us;
    account.notes.emplace_back("Only the device was traced, so what the host did is not known.");
  }
  return accounts;
}

std::optional<MemoryUse> MemoryAtFailure(const Profile& profile) {
  const ProfileData& data = ProfileData::Of(profile);
  const std::map<int, Index> drivers = FindDrivers(data);
  if (data.tracks.empty()) return std::nullopt;
  const std::vector<Index> forward = FindForwardEvents(data);
  const Index track = drivers.empty() ? 0 : drivers.begin()->second;
  Account account = WalkThread(data, forward, track, /*at_failure=*/true).account;
  return account.memory.empty() ? std::nullopt : std::optional(std::move(account.memory[0]));
}

void AddDeviceUse(const Account& recorded, Account& sampled) {
  sampled.device = recorded.device;
  // A runtime call that is in no operator is its own outermost event here, but is a long gap to the
  // sampler.
  std::map<std::string, std::pair<double, double>>
      waits;  // For each operator, its wait and its whole time.
  for (const SiteTimes* part : {&recorded.setup, &recorded.steady, &recorded.tail}) {
    for (const auto& [site, us] : *part) {
      const bool is_bare_call =
          absl::StartsWith(site.event, "cu") || absl::StartsWith(site.event, "hip");
      if (site.cause == Cause::kShortGap || site.phase == Phase::kSetup ||
          (site.event.empty() && site.phase != Phase::kOutside))
        continue;
      auto& [wait, all] = waits[is_bare_call ? "" : site.event];
      all += us;
      if (site.phase == Phase::kDeviceWait) wait += us;
    }
  }
  // Python's stack shows those calls.
  if (sampled.has_lines) waits.erase("");
  SiteTimes moved;
  for (auto& [site, us] : sampled.steady) {
    const auto found = waits.find(site.event);
    const bool is_long_gap = site.phase == Phase::kOutside && site.cause != Cause::kShortGap;
    if (found == waits.end() || found->second.first == 0 || site.phase == Phase::kData ||
        (site.event.empty() && !is_long_gap))
      continue;
    const double wait_us = us * found->second.first / found->second.second;
    const Cause cause = site.cause == Cause::kTinyOperator ? site.cause : Cause::kPlain;
    moved[{Phase::kDeviceWait, cause, site.is_direct, site.line, site.event}] += wait_us;
    us -= wait_us;
  }
  for (const auto& [site, us] : moved) sampled.steady[site] += us;

  // A few steps show nothing of what comes only now and then, such as a checkpoint, or else far too
  // much of it. The device has no work meanwhile. A smaller difference may be the sampler's own
  // error, which on a busy machine is to see too little.
  const double seen = ShareWithoutLaunches(recorded.steady);
  const double all = ShareWithoutLaunches(sampled.steady);
  if (DeviceUse& device = sampled.device; all > seen + 0.05 || all < seen - 0.25)
    device.span_us =
        std::max(device.busy_us, device.span_us * (1 - seen) / std::max(1 - all, 0.001));
}

}  // namespace keyway::profiler::internal
