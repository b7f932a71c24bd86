// Feeds a MemoryLedger with a running process's allocations, as they are reported. It keeps no
// events, so its memory follows the live blocks. It learns what is open from statistics mode, so a
// Statistics must exist meanwhile.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_MEMORY_WATCH_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_MEMORY_WATCH_H_

#include <vector>

#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"

namespace keyway::profiler::internal {

// Starts watching, for good. A forked child's watch starts afresh. Throws std::bad_alloc.
void WatchMemory();
void ForgetMemoryInChild() noexcept;

// Both give nothing unless memory is being watched. They are safe on any thread, and throw
// std::bad_alloc.
MemoryLedger::Description DescribeWatchedMemory();
std::vector<MemoryGauge> ReadMemoryGauges();

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_MEMORY_WATCH_H_
