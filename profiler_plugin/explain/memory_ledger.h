// Follows the live blocks of one process, and says who held each device's peak and what keeps
// growing. A running program feeds it, or a walk over a profile does.
//
// A "holder" is a place that allocates on one device: the open events together with the stack. Its
// feeder says what each holder is called, and only at the end.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_MEMORY_LEDGER_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_MEMORY_LEDGER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/growth.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/support/address_table.h"
#include "keyway/support/page_vector.h"

namespace keyway::profiler::internal {

// It may be fed from inside malloc: only Describe allocates or throws. Its memory follows the live
// blocks and the holders. One thread at a time may use it.
class MemoryLedger {
 public:
  using HolderId = std::uint32_t;
  static constexpr HolderId kNoHolder = UINT32_MAX;
  static constexpr std::size_t kMaxDevices = 32;

  // An allocation or a free.
  struct Change {
    std::uint64_t address;
    std::int64_t bytes;  // Negative for a free.
    int device;
    std::int64_t time;            // In any unit.
    std::int64_t allocated = -1;  // The allocator's totals afterwards, where they are known.
    std::int64_t reserved = -1;
  };

  // Ids count from zero. Returns kNoHolder, which the rest accept and count as a loss, if there is
  // no memory or the device is one too many.
  HolderId AddHolder(int device, Phase phase, bool holds_parameters);
  // The holder of the block at this address, or kNoHolder.
  HolderId HolderAt(std::uint64_t address) const;
  // Gives that block to another holder on its device.
  void Reassign(std::uint64_t address, HolderId holder);

  void Allocate(const Change& change, HolderId holder);
  // `phase` gives that of the freeing thread. It is called only if the block was part of the peak.
  void Free(const Change& change, absl::FunctionRef<Phase()> phase);
  void Fail(const Change& wanted, HolderId holder);
  // As Accountant::EndSteps.
  void EndSteps(StepSource source, std::int64_t count);

  // Makes this moment count as the device's peak.
  void TakeNowAsPeak(int device);
  // Returns false if there is no memory.
  [[nodiscard]] bool CopyFrom(const MemoryLedger& other);

  struct Totals {
    int device;
    std::int64_t allocated;
    std::int64_t peak;
  };
  std::size_t device_count() const { return devices_.size(); }
  Totals TotalsOf(std::size_t index) const {
    return {devices_[index].id, devices_[index].allocated(), devices_[index].peak.allocated};
  }

  struct Names {
    std::string line;
    std::string module;
    std::string op;
    bool is_in_a_module;
  };
  struct Description {
    std::vector<MemoryUse> uses;  // In the order of TotalsOf.
    std::vector<std::string> notes;
  };
  // `device_kind` is such as "CUDA".
  static std::string DeviceName(int device, const std::string& device_kind);
  Description Describe(absl::FunctionRef<Names(HolderId)> names_of, double us_per_time,
                       const std::string& device_kind) const;

 private:
  class Describer;
  static constexpr std::size_t kPoints = 128;

  struct Block {
    std::int64_t bytes;
    std::uint64_t serial;  // Allocations are numbered from one.
    HolderId holder;
    std::uint32_t step;  // The low bits of `all_steps` at its birth.
  };

  // Copying every holder's bytes at each new peak or step would take too long. Each such moment has
  // a number instead, and a holder saves its bytes just before its first change after that moment.
  struct Saved {
    void Keep(std::uint64_t now, std::int64_t live) {
      if (std::exchange(moment, now) != now) bytes = live;
    }
    std::int64_t At(std::uint64_t now, std::int64_t live) const {
      return moment == now ? bytes : live;
    }

    std::uint64_t moment;
    std::int64_t bytes;
  };

  struct Holder {
    std::int64_t live;
    Saved at_step;
    Saved at_point;
    std::uint8_t device;  // Its place in `devices_`.
    Phase phase;
    bool holds_parameters;
    // What it held at the peak with this serial and has freed since, by role.
    std::uint64_t freed_of_peak;
    std::array<std::int64_t, kMemoryRoleCount> freed;
    std::array<std::int64_t, 2> at_checkpoints;
  };

  struct Level {
    std::int64_t allocated;
    std::int64_t reserved;
  };

  struct Device {
    std::int64_t allocated() const { return known + earlier; }

    int id;
    std::int64_t known;    // The bytes of the blocks in its table.
    std::int64_t earlier;  // What the allocator has beyond those.
    std::int64_t reserved;

    Level peak;
    std::int64_t earlier_at_peak;
    std::uint64_t peak_serial;  // A block up to this one was part of the peak, if it was then live.
    std::int64_t peak_time;
    std::int64_t peak_step;
    HolderId peak_cause;

    std::int64_t failed_bytes;
    std::uint64_t failed_serial;
    std::uint32_t failed_step;
    HolderId failed_cause;

    std::uint64_t point_moment;  // That of the highest level in the current stretch of time.
    std::array<Level, kPoints> points;
    Growth bytes_growth;
    Growth count_growth;
  };

  // Null for one too many.
  Device* DeviceOf(int id);
  support::AddressTable<Block>& BlocksOf(const Device& device) {
    return blocks_[&device - devices_.begin()];
  }
  void AddToHolder(HolderId id, std::int64_t bytes);
  void Retire(const Block& block, Phase phase, Device& device);
  void Settle(const Change& change, HolderId cause, Device& device);
  void SetPeak(HolderId cause, Device& device);
  // `death` is the phase in which it was freed, if it has been.
  MemoryRole RoleOf(const Block& block, std::optional<Phase> death) const;
  void AdvanceTo(std::int64_t time);
  void ClosePoint();
  float BytesAtPoint(HolderId id, std::size_t point) const;

  // All that is plain data, so that one assignment copies it.
  struct Counts {
    std::uint64_t serial = 0;
    std::uint64_t first_step_serial = 0;  // That of the last allocation before any step began.
    std::uint64_t lost = 0;
    std::uint64_t moments = 0;
    std::uint64_t step_moment = 0;
    std::uint64_t all_steps = 0;
    StepSource source = StepSource::kNoSteps;
    std::int64_t steps = 0;  // From that source.
    // Holders' bytes are saved each time that the steps have doubled. These are the last two times.
    std::array<std::int64_t, 2> checkpoints{};
    bool is_training = false;
    std::optional<std::int64_t> first_time;
    std::int64_t now = 0;  // Since then.
    std::int64_t point_length = 1024;
    std::size_t point = 0;
  };
  Counts counts_;
  support::PageVector<Device> devices_;
  std::array<support::AddressTable<Block>, kMaxDevices> blocks_;
  support::PageVector<Holder> holders_;
  support::PageVector<std::array<float, kPoints>> histories_;  // By holder.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_MEMORY_LEDGER_H_
