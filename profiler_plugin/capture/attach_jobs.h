// The work that keyway-trace can ask of a running process.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_ATTACH_JOBS_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_ATTACH_JOBS_H_

#include <memory>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/live/page.h"

namespace keyway::profiler::internal {

// It runs from its construction. Destroying it leaves the process as it was before.
class AttachJob {
 public:
  // Throws Error if the request makes no sense, or the job cannot start.
  static std::unique_ptr<AttachJob> Start(const PageRequest& request, const TraceOptions& rank);
  virtual ~AttachJob() = default;

  // Stops the job, and writes its result. Call it once.
  virtual void Finish(OutputFile& result) = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_ATTACH_JOBS_H_
