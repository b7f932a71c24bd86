#include "keyway/profiler_plugin/torch/allocations.h"

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <new>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/torch/import_slots.h"
#include "keyway/support/address_table.h"

namespace keyway::pytorch {
namespace {

// A c10::Device.
struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

// PyTorch's own functions. They are set before the first hook, and then never change.
void* (*torch_allocate)(std::size_t) = nullptr;
void (*torch_free)(void*) = nullptr;
void (*torch_report)(void*, std::int64_t, std::size_t, std::size_t, TorchDevice) = nullptr;
void (*torch_report_failure)(std::int64_t, std::size_t, std::size_t, TorchDevice) = nullptr;

std::atomic<const StackFrame* (*)()> read_stack{nullptr};
std::atomic<bool> allocations_have_stacks{false};

const StackFrame* StackOrNull(bool is_wanted) noexcept {
  try {
    return is_wanted ? read_stack.load(std::memory_order_relaxed)() : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

// PyTorch frees the CPU's blocks by address alone, and keeps no total.
struct CpuBlocks {
  struct Block {
    std::int64_t bytes;
    std::uint64_t round;  // Its free is an event only in the same round.
  };

  static CpuBlocks& Get() {
    static CpuBlocks* const kBlocks = [] {
      pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                     [] { Get().mutex.unlock(); });
      return new CpuBlocks;
    }();
    return *kBlocks;
  }

  // It is held while a block is reported too, so that the totals come in order.
  std::mutex mutex;
  bool is_hooked = false;  // A thread may still be in a hook after that has been removed.
  support::AddressTable<Block> table;
  std::int64_t total = 0;
  std::uint64_t round = 1;
};

void* AllocateOnCpu(std::size_t bytes) {
  void* address = nullptr;
  try {
    address = torch_allocate(bytes);
  } catch (const std::exception&) {
    CpuBlocks& blocks = CpuBlocks::Get();
    const std::int64_t total = (std::scoped_lock(blocks.mutex), blocks.total);
    profiler::ReportOutOfMemory(bytes, profiler::kHost, {total, -1, StackOrNull(true)});
    throw;
  }
  if (address == nullptr) return nullptr;
  const StackFrame* const stack =
      StackOrNull(allocations_have_stacks.load(std::memory_order_relaxed));
  CpuBlocks& blocks = CpuBlocks::Get();
  const std::scoped_lock lock(blocks.mutex);
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  // An earlier block may have come from another allocator, and have been freed unseen.
  if (const CpuBlocks::Block* const stale = blocks.table.Find(key)) blocks.total -= stale->bytes;
  const auto size = static_cast<std::int64_t>(bytes);
  if (blocks.is_hooked && blocks.table.Put(key, {size, blocks.round}))
    profiler::ReportAllocation(address, bytes, profiler::kHost, {blocks.total += size, -1, stack});
  return address;
}

void FreeOnCpu(void* address) {
  if (address != nullptr) {
    CpuBlocks& blocks = CpuBlocks::Get();
    const std::scoped_lock lock(blocks.mutex);
    if (CpuBlocks::Block block{};
        blocks.table.Take(reinterpret_cast<std::uintptr_t>(address), block)) {
      blocks.total -= block.bytes;
      if (block.round == blocks.round)
        profiler::ReportFree(address, block.bytes, profiler::kHost, {blocks.total});
    }
  }
  torch_free(address);
}

profiler::AllocationDetails DetailsOf(std::size_t allocated, std::size_t reserved,
                                      bool with_stack) {
  return {static_cast<std::int64_t>(allocated), static_cast<std::int64_t>(reserved),
          StackOrNull(with_stack)};
}

void ReportOnCuda(void* address, std::int64_t bytes, std::size_t allocated, std::size_t reserved,
                  TorchDevice device) {
  const profiler::AllocationDetails details = DetailsOf(
      allocated, reserved, bytes > 0 && allocations_have_stacks.load(std::memory_order_relaxed));
  if (bytes > 0) profiler::ReportAllocation(address, bytes, device.index, details);
  if (bytes < 0) profiler::ReportFree(address, -bytes, device.index, details);
  torch_report(address, bytes, allocated, reserved, device);
}

void ReportFailureOnCuda(std::int64_t bytes, std::size_t allocated, std::size_t reserved,
                         TorchDevice device) {
  profiler::ReportOutOfMemory(bytes, device.index, DetailsOf(allocated, reserved, true));
  torch_report_failure(bytes, allocated, reserved, device);
}

std::vector<ImportSlot>& Redirected() {
  static auto* const kSlots = new std::vector<ImportSlot>;
  return *kSlots;
}

// Redirects the calls of `library` to a function of libc10's. Returns false if it makes none.
template <class Function>
bool Redirect(const char* library, const char* symbol, Function*& original, Function* hook) {
  if (original == nullptr) original = reinterpret_cast<Function*>(FindExport("libc10.so", symbol));
  bool is_done = false;
  for (const ImportSlot& slot :
       original != nullptr ? FindImportSlots(library, symbol) : std::vector<ImportSlot>()) {
    if (!slot.Set(reinterpret_cast<void*>(hook))) return false;
    Redirected().push_back(slot);
    is_done = true;
  }
  return is_done;
}

void SetHooked(bool is_hooked) {
  CpuBlocks& blocks = CpuBlocks::Get();
  const std::scoped_lock lock(blocks.mutex);
  blocks.is_hooked = is_hooked;
  // Frees go unseen while there are no hooks.
  blocks.table = {};
  blocks.total = 0;
}

}  // namespace

HookedAllocators HookAllocators(const StackFrame* (*stack)(), bool always_with_stack) {
  read_stack = stack;
  allocations_have_stacks = always_with_stack;
  SetHooked(true);
  HookedAllocators hooked;
  // The free comes first, so that no block is seen to be allocated and then freed unseen.
  hooked.cpu = Redirect("libc10.so", "_ZN3c108free_cpuEPv", torch_free, &FreeOnCpu) &&
               Redirect("libc10.so", "_ZN3c109alloc_cpuEm", torch_allocate, &AllocateOnCpu);
  hooked.cuda = Redirect("libc10_cuda.so", "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                         torch_report, &ReportOnCuda) &&
                Redirect("libc10_cuda.so", "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
                         torch_report_failure, &ReportFailureOnCuda);
  return hooked;
}

void UnhookAllocators() {
  for (const ImportSlot& slot : Redirected()) slot.Set(slot.first_value);
  Redirected().clear();
  SetHooked(false);
}

void AddEarlierBlock(std::uintptr_t address, std::size_t bytes) {
  CpuBlocks& blocks = CpuBlocks::Get();
  const std::scoped_lock lock(blocks.mutex);
  const auto size = static_cast<std::int64_t>(bytes);
  if (address != 0 && blocks.table.Find(address) == nullptr && blocks.table.Put(address, {size, 0}))
    blocks.total += size;
}

void MakeAllBlocksEarlier() {
  CpuBlocks& blocks = CpuBlocks::Get();
  const std::scoped_lock lock(blocks.mutex);
  ++blocks.round;
}

std::size_t SizeOfBlock(std::uintptr_t address) {
  CpuBlocks& blocks = CpuBlocks::Get();
  const std::scoped_lock lock(blocks.mutex);
  const CpuBlocks::Block* const block = blocks.table.Find(address);
  return block != nullptr ? block->bytes : 0;
}

}  // namespace keyway::pytorch
