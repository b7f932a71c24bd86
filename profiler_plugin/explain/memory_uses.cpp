// Turns a MemoryLedger into what an explanation shows.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/growth.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/support/address_table.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::size_t kMostHolders = 2000;
constexpr std::size_t kHistoryLines = 6;
// Keeping a few scalars from each step, such as its loss, is no leak worth telling of.
constexpr double kLeastGrowthBytes = 2048;

}  // namespace

// Describes one device.
class MemoryLedger::Describer {
 public:
  Describer(const MemoryLedger& ledger, const std::vector<Names>& names, std::size_t device)
      : ledger_(ledger),
        counts_(ledger.counts_),
        names_(names),
        device_(ledger.devices_[device]),
        blocks_(ledger.blocks_[device]) {
    for (HolderId id = 0; id < ledger.holders_.size(); ++id) {
      if (ledger.holders_[id].device == device) ids_.push_back(id);
    }
  }

  MemoryUse Describe(double us_per_time) const {
    MemoryUse use;
    use.peak = device_.peak.allocated;
    use.reserved_at_peak = device_.peak.reserved;
    use.peak_us = static_cast<double>(device_.peak_time) * us_per_time;
    use.peak_step = device_.peak_step;
    use.peak_cause = CauseOf(device_.peak_cause);
    use.failed_bytes = device_.failed_bytes;
    use.failed_cause = CauseOf(device_.failed_cause);
    AddHolders(use);
    AddGrowth(use);
    AddHistory(us_per_time, use);
    return use;
  }

 private:
  std::string CauseOf(HolderId id) const {
    if (id == kNoHolder) return "";
    const Names& names = names_[id];
    return absl::StrCat(names.op, names.op.empty() || names.line.empty() ? "" : " in ", names.line);
  }

  void AddHolders(MemoryUse& use) const {
    using Key = std::tuple<MemoryRole, std::string_view, std::string_view>;
    std::map<Key, std::int64_t> held;
    const auto add = [&](HolderId id, MemoryRole role, std::int64_t bytes) {
      if (bytes > 0) held[{role, names_[id].line, names_[id].module}] += bytes;
    };
    if (device_.earlier_at_peak > 0) held[{MemoryRole::kEarlier, "", ""}] = device_.earlier_at_peak;
    for (const HolderId id : ids_) {
      const Holder& holder = ledger_.holders_[id];
      for (std::size_t role = 0;
           role < kMemoryRoleCount && holder.freed_of_peak == device_.peak_serial; ++role)
        add(id, static_cast<MemoryRole>(role), holder.freed[role]);
    }
    blocks_.ForEach([&](const Block& block) {
      if (block.serial <= device_.peak_serial)
        add(block.holder, ledger_.RoleOf(block, std::nullopt), block.bytes);
    });
    // The smallest keep only their roles.
    std::map<Key, std::int64_t> kept;
    for (const auto& [key, bytes] : LargestFirst(held))
      kept[kept.size() < kMostHolders ? key : Key(std::get<0>(key), "", "")] += bytes;
    for (const auto& [key, bytes] : LargestFirst(kept))
      use.holders.push_back(
          {bytes, std::get<0>(key), std::string(std::get<1>(key)), std::string(std::get<2>(key))});
  }

  void AddGrowth(MemoryUse& use) const {
    const double bytes = device_.bytes_growth.PerStep();
    if (bytes < kLeastGrowthBytes) return;
    // The later checkpoint is the less likely to blame a cache that has since filled up.
    const std::size_t from = 4 * (counts_.steps - counts_.checkpoints[1]) >= counts_.steps ? 1 : 0;
    std::map<std::string_view, std::int64_t> grown;
    std::int64_t in_modules = 0;
    std::int64_t elsewhere = 0;
    bool knows_modules = false;
    for (const HolderId id : ids_) {
      const Holder& holder = ledger_.holders_[id];
      const std::int64_t more =
          holder.at_step.At(counts_.step_moment, holder.live) - holder.at_checkpoints[from];
      grown[names_[id].line] += more;
      (names_[id].is_in_a_module ? in_modules : elsewhere) += more;
      knows_modules |= names_[id].is_in_a_module;
    }
    if (const auto lines = LargestFirst(grown); !lines.empty() && lines[0].second > 0)
      use.growth_line = lines[0].first;
    // A model that generates replaces each tensor of its cache by a longer one. A loop that does so
    // outside the model is collecting its results.
    const bool is_cache = !counts_.is_training && device_.count_growth.PerStep() == 0 &&
                          (!knows_modules || in_modules > elsewhere);
    (is_cache ? use.cache_growth_per_step : use.growth_per_step) = std::lround(bytes);
  }

  void AddHistory(double us_per_time, MemoryUse& use) const {
    std::map<std::string_view, std::array<double, kPoints>> by_line;
    for (const HolderId id : ids_) {
      std::array<double, kPoints>& bytes = by_line[names_[id].line];
      for (std::size_t i = 0; i <= counts_.point; ++i) bytes[i] += ledger_.BytesAtPoint(id, i);
    }
    std::map<std::string_view, double> most;
    for (const auto& [line, bytes] : by_line)
      most[line] = *std::max_element(bytes.begin(), bytes.end());
    for (const auto& [line, bytes] : LargestFirst(most)) {
      if (!line.empty() && bytes > 0 && use.history_lines.size() < kHistoryLines)
        use.history_lines.emplace_back(line);
    }
    for (std::size_t i = 0; i <= counts_.point; ++i) {
      MemoryUse::Point& point = use.history.emplace_back();
      point.us = static_cast<double>(i) * static_cast<double>(counts_.point_length) * us_per_time;
      point.allocated = device_.points[i].allocated;
      point.reserved = device_.points[i].reserved;
      for (const std::string& line : use.history_lines)
        point.by_line.push_back(std::lround(by_line[line][i]));
    }
  }

  const MemoryLedger& ledger_;
  const Counts& counts_;
  const std::vector<Names>& names_;
  const Device& device_;
  const support::AddressTable<Block>& blocks_;
  std::vector<HolderId> ids_;
};

std::string MemoryLedger::DeviceName(int device, const std::string& device_kind) {
  return device < 0 ? "CPU" : absl::StrCat(device_kind, " ", device);
}

MemoryLedger::Description MemoryLedger::Describe(absl::FunctionRef<Names(HolderId)> names_of,
                                                 double us_per_time,
                                                 const std::string& device_kind) const {
  std::vector<Names> names;
  names.reserve(holders_.size());
  for (HolderId id = 0; id < holders_.size(); ++id) names.push_back(names_of(id));
  Description out;
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    out.uses.push_back(Describer(*this, names, i).Describe(us_per_time));
    MemoryUse& use = out.uses.back();
    use.device = DeviceName(devices_[i].id, device_kind);
    if (use.cache_growth_per_step == 0) continue;
    out.notes.push_back(absl::StrCat("Tensors on ", use.device, " get ",
                                     RoughBytes(use.cache_growth_per_step), " longer at each step",
                                     use.growth_line.empty() ? "" : ", in ", use.growth_line,
                                     ". That is taken for a model's cache, and no leak."));
  }
  if (counts_.lost > 0)
    out.notes.push_back(absl::StrCat(
        counts_.lost, " allocation(s) could not be followed, and are in no figure of memory."));
  if (devices_.size() > 0 && counts_.steps < static_cast<std::int64_t>(Growth::kLeastValues))
    out.notes.push_back(absl::StrCat("Leaks are not judged, since that takes ",
                                     Growth::kLeastValues, " steps in a row."));
  return out;
}

}  // namespace keyway::profiler::internal
