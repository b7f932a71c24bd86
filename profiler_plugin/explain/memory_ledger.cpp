#include "keyway/profiler_plugin/explain/memory_ledger.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/support/address_table.h"

namespace keyway::profiler::internal {

namespace {

// A file may hold any numbers. Sums of these cannot overflow.
constexpr std::int64_t kMostBytes = std::int64_t{1} << 47;
constexpr std::int64_t kMostInAll = std::int64_t{1} << 56;

}  // namespace

MemoryLedger::Device* MemoryLedger::DeviceOf(int id) {
  id = std::max(id, -1);
  for (Device& device : devices_) {
    if (device.id == id) return &device;
  }
  if (devices_.size() == kMaxDevices || !devices_.GrowTo(devices_.size() + 1)) return nullptr;
  Device& device = devices_.end()[-1];
  device.id = id;
  device.peak_cause = device.failed_cause = kNoHolder;
  return &device;
}

MemoryLedger::HolderId MemoryLedger::AddHolder(int device, Phase phase, bool holds_parameters) {
  const Device* const found = DeviceOf(device);
  const std::size_t id = holders_.size();
  if (found == nullptr || !histories_.GrowTo(id + 1) || !holders_.GrowTo(id + 1)) return kNoHolder;
  holders_[id].device = static_cast<std::uint8_t>(found - devices_.begin());
  holders_[id].phase = phase;
  holders_[id].holds_parameters = holds_parameters;
  counts_.is_training |= phase == Phase::kBackward || phase == Phase::kOptimizer;
  return static_cast<HolderId>(id);
}

MemoryLedger::HolderId MemoryLedger::HolderAt(std::uint64_t address) const {
  for (std::size_t i = 0; i < devices_.size() && address != 0; ++i) {
    if (const Block* const block = blocks_[i].Find(address)) return block->holder;
  }
  return kNoHolder;
}

void MemoryLedger::Reassign(std::uint64_t address, HolderId holder) {
  Block* const block =
      holder != kNoHolder ? blocks_[holders_[holder].device].Find(address) : nullptr;
  if (block == nullptr) return;
  AddToHolder(std::exchange(block->holder, holder), -block->bytes);
  AddToHolder(holder, block->bytes);
}

void MemoryLedger::AddToHolder(HolderId id, std::int64_t bytes) {
  Holder& holder = holders_[id];
  holder.at_step.Keep(counts_.step_moment, holder.live);
  holder.at_point.Keep(devices_[holder.device].point_moment, holder.live);
  holder.live += bytes;
}

void MemoryLedger::Allocate(const Change& change, HolderId holder) {
  if (holder == kNoHolder || change.address == 0 || change.bytes > kMostBytes)
    return static_cast<void>(++counts_.lost);
  AdvanceTo(change.time);
  Device& device = devices_[holders_[holder].device];
  support::AddressTable<Block>& blocks = BlocksOf(device);
  // The free of a block at the same address was not seen.
  if (Block stale{}; blocks.Take(change.address, stale)) Retire(stale, Phase::kOutside, device);
  const Block block{change.bytes, ++counts_.serial, holder,
                    static_cast<std::uint32_t>(counts_.all_steps)};
  if (device.known > kMostInAll || !blocks.Put(change.address, block))
    return static_cast<void>(++counts_.lost);
  AddToHolder(holder, change.bytes);
  device.known += change.bytes;
  Settle(change, holder, device);
}

void MemoryLedger::Free(const Change& change, absl::FunctionRef<Phase()> phase) {
  Device* const device = change.address != 0 ? DeviceOf(change.device) : nullptr;
  if (device == nullptr) return;
  AdvanceTo(change.time);
  if (Block block{}; BlocksOf(*device).Take(change.address, block)) {
    Retire(block, block.serial <= device->peak_serial ? phase() : Phase::kOutside, *device);
  } else {
    device->earlier =
        std::max<std::int64_t>(device->earlier + std::max(change.bytes, -kMostBytes), 0);
  }
  Settle(change, kNoHolder, *device);
}

void MemoryLedger::Fail(const Change& wanted, HolderId holder) {
  if (holder == kNoHolder) return;
  AdvanceTo(wanted.time);
  Device& device = devices_[holders_[holder].device];
  Settle(wanted, kNoHolder, device);
  device.failed_bytes = wanted.bytes;
  device.failed_serial = counts_.serial;
  device.failed_step = static_cast<std::uint32_t>(counts_.all_steps);
  device.failed_cause = holder;
}

void MemoryLedger::Retire(const Block& block, Phase phase, Device& device) {
  AddToHolder(block.holder, -block.bytes);
  device.known -= block.bytes;
  if (block.serial > device.peak_serial) return;
  Holder& holder = holders_[block.holder];
  if (std::exchange(holder.freed_of_peak, device.peak_serial) != device.peak_serial)
    holder.freed = {};
  holder.freed[static_cast<std::size_t>(RoleOf(block, phase))] += block.bytes;
}

void MemoryLedger::Settle(const Change& change, HolderId cause, Device& device) {
  if (change.allocated >= 0)
    device.earlier =
        std::max<std::int64_t>(std::min(change.allocated, kMostInAll) - device.known, 0);
  if (change.reserved >= 0) device.reserved = change.reserved;
  if (device.allocated() > device.peak.allocated) SetPeak(cause, device);
  if (Level& point = device.points[counts_.point]; device.allocated() > point.allocated) {
    point = {device.allocated(), device.reserved};
    device.point_moment = ++counts_.moments;
  }
}

void MemoryLedger::SetPeak(HolderId cause, Device& device) {
  device.peak = {device.allocated(), device.reserved};
  device.earlier_at_peak = device.earlier;
  device.peak_serial = ++counts_.serial;
  device.peak_time = counts_.now;
  device.peak_step = counts_.steps;
  device.peak_cause = cause;
}

void MemoryLedger::TakeNowAsPeak(int device) {
  Device* const found = DeviceOf(device);
  if (found == nullptr) return;
  SetPeak(kNoHolder, *found);
  if (found->failed_bytes > 0) found->failed_serial = counts_.serial;
}

MemoryRole MemoryLedger::RoleOf(const Block& block, std::optional<Phase> death) const {
  const Holder& holder = holders_[block.holder];
  const Device& device = devices_[holder.device];
  const std::uint32_t age = static_cast<std::uint32_t>(counts_.all_steps) - block.step;
  const bool is_from_setup = block.serial <= counts_.first_step_serial;
  if (holder.holds_parameters) return MemoryRole::kParameters;
  // The forward pass may be inside an optimizer's step, as its closure.
  if (holder.phase != Phase::kBackward && death == Phase::kBackward && age < 2)
    return MemoryRole::kSavedActivations;
  if (device.failed_bytes > 0 && device.peak_serial <= device.failed_serial &&
      block.step == device.failed_step && !is_from_setup)
    return MemoryRole::kFailedStep;
  if (holder.phase == Phase::kBackward)
    return death == Phase::kBackward ? MemoryRole::kTemporaries : MemoryRole::kGradients;
  if (holder.phase == Phase::kOptimizer)
    return death == Phase::kOptimizer && age == 0 ? MemoryRole::kTemporaries
                                                  : MemoryRole::kOptimizerState;
  return !death || age >= 2 ? MemoryRole::kLongLived : MemoryRole::kTemporaries;
}

void MemoryLedger::EndSteps(StepSource source, std::int64_t count) {
  if (source < counts_.source) return;
  if (counts_.source == StepSource::kNoSteps && count == 0)
    counts_.first_step_serial = counts_.serial;
  if (std::exchange(counts_.source, source) != source) {
    counts_.steps = 0;
    counts_.checkpoints = {};
    for (Device& device : devices_) device.bytes_growth = device.count_growth = {};
  }
  if (count <= 0) return;
  counts_.steps += count;
  counts_.all_steps += count;
  counts_.step_moment = ++counts_.moments;
  for (Device& device : devices_) {
    device.bytes_growth.Add(counts_.steps, device.allocated());
    device.count_growth.Add(counts_.steps, static_cast<std::int64_t>(BlocksOf(device).size()));
  }
  if (counts_.steps < 2 * counts_.checkpoints[1]) return;
  counts_.checkpoints = {counts_.checkpoints[1], counts_.steps};
  for (Holder& holder : holders_) holder.at_checkpoints = {holder.at_checkpoints[1], holder.live};
}

// The history has a point for each stretch of time. When it is full, the stretches double.
void MemoryLedger::AdvanceTo(std::int64_t time) {
  if (!counts_.first_time) counts_.first_time = time;
  counts_.now = std::clamp<std::int64_t>(time - *counts_.first_time, counts_.now, INT64_MAX / 4);
  while (counts_.now >= counts_.point_length * static_cast<std::int64_t>(counts_.point + 1))
    ClosePoint();
}

float MemoryLedger::BytesAtPoint(HolderId id, std::size_t point) const {
  const Holder& holder = holders_[id];
  if (point < counts_.point) return histories_[id][point];
  return static_cast<float>(holder.at_point.At(devices_[holder.device].point_moment, holder.live));
}

void MemoryLedger::ClosePoint() {
  for (HolderId id = 0; id < holders_.size(); ++id)
    histories_[id][counts_.point] = BytesAtPoint(id, counts_.point);
  if (++counts_.point == kPoints) {
    counts_.point = kPoints / 2;
    counts_.point_length *= 2;
    const auto higher = [](const Device& device, std::size_t pair) {
      return (2 * pair) +
             (device.points[(2 * pair) + 1].allocated > device.points[2 * pair].allocated ? 1 : 0);
    };
    for (HolderId id = 0; id < holders_.size(); ++id) {
      for (std::size_t i = 0; i < kPoints / 2; ++i)
        histories_[id][i] = histories_[id][higher(devices_[holders_[id].device], i)];
    }
    for (Device& device : devices_) {
      for (std::size_t i = 0; i < kPoints / 2; ++i)
        device.points[i] = device.points[higher(device, i)];
    }
  }
  for (Device& device : devices_) {
    device.points[counts_.point] = {device.allocated(), device.reserved};
    device.point_moment = ++counts_.moments;
  }
}

bool MemoryLedger::CopyFrom(const MemoryLedger& other) {
  counts_ = other.counts_;
  for (std::size_t i = 0; i < other.devices_.size(); ++i) {
    if (!blocks_[i].CopyFrom(other.blocks_[i])) return false;
  }
  return devices_.CopyFrom(other.devices_) && holders_.CopyFrom(other.holders_) &&
         histories_.CopyFrom(other.histories_);
}

}  // namespace keyway::profiler::internal
