// Takes dumps of this process from a thread of keyway's own, while the others run on.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_DUMPER_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_DUMPER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "keyway/profiler_plugin/capture/known_names.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"

namespace keyway::profiler::internal {

// One thread at a time may use it.
class Dumper {
 public:
  // `counts_events` says whether statistics mode is on for good. A dump's quiet time is as fine as
  // the calls are frequent.
  Dump Take(const TraceOptions& rank, bool counts_events);

  // Whether statistics mode has seen any event, or a thread has been seen in init_process_group.
  bool has_begun() const { return has_begun_; }

 private:
  bool IsCollective(NameNumber name);
  void CountCollectives(Dump& dump);

  const ClockSample first_clock_ = ClockSample::Take(ChooseTickSource());
  std::unique_ptr<StackSampler> stacks_;
  KnownNames names_;
  std::map<NameNumber, bool> is_collective_;
  bool has_begun_ = false;
  std::size_t progress_ = 0;  // A hash of what changes while the process gets on.
  std::int64_t progress_ns_ = first_clock_.monotonic_ns;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_DUMPER_H_
