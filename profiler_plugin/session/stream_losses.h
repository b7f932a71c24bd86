#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_STREAM_LOSSES_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_STREAM_LOSSES_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace keyway::profiler::internal {

// Says why a stream's buffers filled up, from how its writer spent the time in which they did.
class StreamLosses {
 public:
  // Call this whenever the buffers have been emptied, with the count of all events that have not
  // fitted so far. Times are monotonic.
  void OnTaken(std::uint64_t lost, std::int64_t now_ns);
  // These add to what the writer has done since then. `ns` of writing are part of those of the
  // work.
  void OnWork(std::int64_t ns) { work_ns_ += ns; }
  void OnWrite(std::int64_t ns) { write_ns_ += ns; }

  void Explain(std::vector<std::string>& warnings) const;

 private:
  enum Cause : unsigned char { kDisk, kEncoding, kBurst, kCauseCount };

  std::array<std::uint64_t, kCauseCount> lost_by_cause_ = {};
  std::uint64_t lost_ = 0;
  std::int64_t taken_ns_ = 0;
  std::int64_t work_ns_ = 0;
  std::int64_t write_ns_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_STREAM_LOSSES_H_
