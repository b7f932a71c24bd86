// The writer for a streaming session, and for a profile that is exported in pieces. It is
// implemented in perfetto_trace.cpp.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_STREAM_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_STREAM_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Writes a Perfetto trace one batch at a time. The file is a valid trace after each batch, and
// stays valid if any batch other than the first is lost.
//
// An event is written only once it has finished, because only then is it known whether the event
// nests. An event that has been running for a third of a second also gets a placeholder slice on a
// lane of its own. If the process is killed, the placeholders show what it was doing.
class PerfettoStream {
 public:
  using Sink = absl::FunctionRef<void(std::string_view bytes)>;

  // No event may begin before `first_ns`. `kind` is perfetto::kStream or kExport. To go on with
  // another process's file, pass its batch_count().
  PerfettoStream(std::int64_t first_ns, TraceOptions options, std::string_view kind,
                 std::uint64_t batch_count = 0)
      : first_ns_(first_ns), options_(std::move(options)), kind_(kind), batch_count_(batch_count) {}

  std::uint64_t batch_count() const { return batch_count_; }

  // Encodes a piece from StreamDecoder as a batch, and passes the bytes to `sink`. If `is_last` is
  // set, unfinished events are written too.
  void Write(const ProfileData& batch, bool is_last, Sink sink);

  // Call this if the previous batch did not reach the file. The next batch then repeats the
  // preamble.
  void OnBatchLost() { preamble_.clear(); }
  // Makes the next batch the first of a file. The last one must have had `is_last`, or been lost.
  void StartAgain() {
    OnBatchLost();
    batch_count_ = 0;
    running_.clear();
  }

 private:
  friend class PerfettoWriter;

  const std::int64_t first_ns_;
  const TraceOptions options_;
  const std::string_view kind_;
  std::uint64_t batch_count_;
  std::string preamble_;  // The preamble that was last written.
  TraceArgs::Allocated allocated_;
  // For each event that has a placeholder, maps its correlation id to the placeholder's track uuid.
  support::HashMap<std::uint64_t, std::uint64_t> running_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_STREAM_H_
