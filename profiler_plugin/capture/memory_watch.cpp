#include "keyway/profiler_plugin/capture/memory_watch.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/allocation_listener.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session/failure_report.h"
#include "keyway/profiler_plugin/session/step_marks.h"
#include "keyway/support/address_table.h"
#include "keyway/support/mutex.h"
#include "keyway/support/page_vector.h"

namespace keyway::profiler::internal {

namespace {

using HolderId = MemoryLedger::HolderId;

// Past this many, a new holder has no name.
constexpr std::size_t kMaxHolders = 50'000;

// Where a thread is, in a form that takes no allocation to find or to keep.
struct Whereabouts {
  void ReadEvents() {
    const ThreadStatistics* const thread = ThisThreadsLogs::Get().statistics;
    depth = thread != nullptr ? thread->ReadOpenNames(names.data(), names.size()) : 0;
  }

  // Two that differ have the same key about once in 2^64.
  std::uint64_t Key() const {
    auto key = static_cast<std::uint64_t>(device);
    const auto mix = [&key](std::uint64_t more) {
      key = (key ^ more) * 0x9e3779b97f4a7c15;
      key ^= key >> 32;
    };
    mix(reinterpret_cast<std::uintptr_t>(stack));
    mix(reinterpret_cast<std::uintptr_t>(parameters_of));
    for (std::size_t i = 0; i < depth; ++i) mix(names[i]);
    return key | 1;
  }

  template <class Use>
  auto AsMoment(RecorderLock::DuringFork during_fork, Use use) const {
    std::array<OpenEvent, kMostNames> events;
    for (std::size_t i = 0; i < depth; ++i) {
      const CountedName name = NameOf(names[i], during_fork);
      events[depth - 1 - i] = {name.text, static_cast<EventKind>(name.kind)};
    }
    std::array<std::string_view, kMaxTextFrames> frames;
    std::size_t count = 0;
    if (parameters_of != nullptr) frames[count++] = parameters_of;
    for (const StackFrame* frame = stack; frame != nullptr && count < frames.size();
         frame = frame->caller) {
      if (frame->text != nullptr && *frame->text != '\0') frames[count++] = frame->text;
    }
    return use(Moment{{events.data(), depth}, {frames.data(), count}});
  }

  static constexpr std::size_t kMostNames = 48;

  int device = 0;
  const StackFrame* stack = nullptr;
  const char* parameters_of = nullptr;  // A module's frame.
  std::size_t depth = 0;
  std::array<NameNumber, kMostNames> names;  // Innermost first.
};

// The callers may hold their allocator's lock, so nothing under the mutex allocates or waits for a
// fork.
class MemoryWatch {
 public:
  // Runs `work` under the mutex, unless a signal handler has interrupted other work of the watch's.
  template <class Work>
  void Locked(Work work) {
    static __thread volatile bool is_inside = false;
    if (is_inside) return;
    is_inside = true;
    {
      const support::MutexLock lock(mutex_);
      work();
    }
    is_inside = false;
  }

  void Add(const Allocation& allocation) {
    if (allocation.bytes == 0 || ThisThreadsLogs::Get().describing != 0) return;
    Locked([&] {
      if (allocation.bytes > 0) return ledger_.Allocate(ChangeOf(allocation), HolderOf(allocation));
      ledger_.Free(ChangeOf(allocation), [this] { return PhaseHere(); });
    });
  }

  void EndSteps(StepSource source, int count) {
    Locked([&] { ledger_.EndSteps(source, count); });
  }

  void NoteParameters(std::uint64_t address, const char* module_frame) {
    Locked([&] {
      const HolderId holder = ledger_.HolderAt(address);
      if (holder == MemoryLedger::kNoHolder || places_[holder].parameters_of != nullptr) return;
      Whereabouts place = places_[holder];
      place.parameters_of = module_frame;
      ledger_.Reassign(address, HolderOf(place));
    });
  }

  void ReportFailure(const Allocation& wanted) {
    SayFailure(wanted.bytes, [&]() -> std::optional<MemoryUse> {
      Locked([&] { ledger_.Fail(ChangeOf(wanted), HolderOf(wanted)); });
      for (const MemoryUse& use : Describe(wanted.device).uses) {
        if (use.device == DeviceName(wanted.device)) return use;
      }
      return std::nullopt;
    });
  }

  // It works on a copy. On `failed_device`, if there is one, this moment counts as the peak.
  MemoryLedger::Description Describe(std::optional<int> failed_device) {
    const auto ledger = std::make_unique<MemoryLedger>();
    support::PageVector<Whereabouts> places;
    bool is_copied = false;
    Locked([&] { is_copied = ledger->CopyFrom(ledger_) && places.CopyFrom(places_); });
    if (!is_copied) throw std::bad_alloc();
    if (failed_device) ledger->TakeNowAsPeak(*failed_device);
    const auto names_of = [&places](HolderId id) {
      return places[id].AsMoment(RecorderLock::DuringFork::kWait, [](const Moment& moment) {
        Site site = SiteOf(moment);
        return MemoryLedger::Names{std::move(site.line), ModuleOf(moment), std::move(site.event),
                                   IsInAModule(moment)};
      });
    };
    const double ns_per_tick = TickConverter(first_clock_, ClockSample::Take(clock_)).ns_per_tick();
    return ledger->Describe(names_of, ns_per_tick / 1000, "CUDA");
  }

  std::vector<MemoryGauge> ReadGauges() {
    std::array<MemoryLedger::Totals, MemoryLedger::kMaxDevices> totals{};
    std::size_t count = 0;
    Locked([&] {
      for (; count < ledger_.device_count(); ++count) totals[count] = ledger_.TotalsOf(count);
    });
    std::vector<MemoryGauge> gauges;
    gauges.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
      gauges.push_back({DeviceName(totals[i].device), totals[i].allocated, totals[i].peak});
    return gauges;
  }

 private:
  static std::string DeviceName(int device) { return MemoryLedger::DeviceName(device, "CUDA"); }

  MemoryLedger::Change ChangeOf(const Allocation& allocation) const {
    return {allocation.address,
            allocation.bytes,
            allocation.device,
            static_cast<std::int64_t>(ReadTicks(clock_)),
            allocation.details.allocated_bytes,
            allocation.details.reserved_bytes};
  }

  HolderId HolderOf(const Allocation& allocation) {
    Whereabouts place;
    place.device = allocation.device;
    place.stack = allocation.details.stack;
    place.ReadEvents();
    return HolderOf(place);
  }

  HolderId HolderOf(const Whereabouts& place) {
    const HolderId* const known = holders_.Find(place.Key());
    return known != nullptr ? *known : AddHolder(place);
  }

  [[gnu::noinline]] HolderId AddHolder(Whereabouts place) {
    if (holders_.size() >= kMaxHolders && (place.stack != nullptr || place.depth != 0)) {
      place.stack = nullptr;
      place.depth = 0;
      return HolderOf(place);
    }
    if (!places_.GrowTo(holder_count_ + 1)) return MemoryLedger::kNoHolder;
    const HolderId id =
        place.AsMoment(RecorderLock::DuringFork::kGiveUp, [&](const Moment& moment) {
          return ledger_.AddHolder(place.device, PhaseOf(moment),
                                   place.parameters_of != nullptr || MakesParameters(moment));
        });
    if (id == MemoryLedger::kNoHolder) return id;
    places_[holder_count_++] = place;
    holders_.Put(place.Key(), id);
    return id;
  }

  Phase PhaseHere() {
    Whereabouts place;
    place.ReadEvents();
    if (const Phase* const known = phases_.Find(place.Key())) return *known;
    const Phase phase = place.AsMoment(RecorderLock::DuringFork::kGiveUp,
                                       [](const Moment& moment) { return PhaseOf(moment); });
    if (phases_.size() < kMaxHolders) phases_.Put(place.Key(), phase);
    return phase;
  }

  const TickSource clock_ = ChooseTickSource();
  const ClockSample first_clock_ = ClockSample::Take(clock_);
  support::Mutex mutex_;  // Guards the rest.
  MemoryLedger ledger_;
  support::AddressTable<HolderId> holders_;  // These two are by Whereabouts::Key.
  support::AddressTable<Phase> phases_;
  support::PageVector<Whereabouts> places_;  // By holder.
  std::size_t holder_count_ = 0;
};

std::atomic<MemoryWatch*> memory_watch{nullptr};  // Never destroyed.

}  // namespace

void WatchMemory() {
  memory_watch = new MemoryWatch;
  on_steps = [](StepSource source, int count) { memory_watch.load()->EndSteps(source, count); };
  on_failure_in_capture = [](const Allocation& wanted) {
    memory_watch.load()->ReportFailure(wanted);
  };
  on_allocation = [](const Allocation& allocation) { memory_watch.load()->Add(allocation); };
}

// Another thread may have been changing the watch at the fork, so it is replaced and not destroyed.
void ForgetMemoryInChild() noexcept {
  if (MemoryWatch* const watch = memory_watch) ::new (watch) MemoryWatch;
}

MemoryLedger::Description DescribeWatchedMemory() {
  MemoryWatch* const watch = memory_watch;
  return watch != nullptr ? watch->Describe(std::nullopt) : MemoryLedger::Description();
}

std::vector<MemoryGauge> ReadMemoryGauges() {
  MemoryWatch* const watch = memory_watch;
  return watch != nullptr ? watch->ReadGauges() : std::vector<MemoryGauge>();
}

}  // namespace keyway::profiler::internal

void keyway::profiler::NoteParameters(const void* address, const char* module_frame) noexcept {
  if (internal::MemoryWatch* const watch = internal::memory_watch)
    watch->NoteParameters(reinterpret_cast<std::uintptr_t>(address), module_frame);
}
