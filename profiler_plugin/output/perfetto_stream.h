#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_STREAM_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_STREAM_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/trace_args.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Writes a Perfetto trace a batch at a time. The file is whole after each, and any batch but the
// first may be left out of it.
//
// An event is written once it has finished, since only then is it known whether it nests. One that
// has run for a third of a second also gets a slice on a lane of its own until then, so that a
// file whose process was killed shows what that was doing.
class PerfettoStream {
 public:
  using Sink = absl::FunctionRef<void(std::string_view bytes)>;

  // No event may begin before `first_ns`.
  PerfettoStream(std::int64_t first_ns, TraceOptions options)
      : first_ns_(first_ns), options_(std::move(options)) {}

  // The batch is as StreamDecoder makes it. The last one's unfinished events are written too.
  void Write(const ProfileData& batch, bool is_last, Sink sink);

  // The last batch has not reached the file.
  void NoteLoss() { preamble_.clear(); }

 private:
  friend class PerfettoWriter;

  const std::int64_t first_ns_;
  const TraceOptions options_;
  std::uint64_t batch_count_ = 0;
  std::string preamble_;  // The last that was written.
  TraceArgs::Allocated allocated_;
  support::HashMap<std::uint64_t, std::uint64_t> running_;  // Each one's lane, by correlation id.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_STREAM_H_
