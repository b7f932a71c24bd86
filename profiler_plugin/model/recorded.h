// A session's Profile keeps its threads' logs as they were written, at 8 bytes an event. Results
// take 70, so they are built only for what needs them all at once.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_RECORDED_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_RECORDED_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace keyway::profiler::internal {

struct ProfileData;
class RowTable;

// One stretch of recording. It never changes, and is safe on any thread.
class Recorded {
 public:
  struct Size {
    std::uint64_t events = 0;   // With steps, counters' samples and a device's records.
    std::size_t bytes = 0;      // What it takes now.
    std::size_t max_bytes = 0;  // The session's cap.
  };
  using OnPiece = absl::FunctionRef<void(ProfileData& piece, bool is_last)>;

  virtual ~Recorded() = default;

  virtual Size size() const = 0;
  // No event begins before this.
  virtual std::int64_t start_ns() const = 0;
  virtual bool has_device_records() const = 0;

  // Adds the events to `data`, after any that it has.
  virtual void Decode(ProfileData& data) const = 0;

  // Gives the events a piece at a time, as StreamDecoder does. `next_id` is the first correlation
  // id to use, and is moved on. A device's records are left out.
  virtual void DecodeInPieces(std::uint64_t& next_id, OnPiece on_piece) const = 0;

  // Adds the events to `rows`. Returns false if that needs Results, and `rows` is then of no use.
  virtual bool TryFold(RowTable& rows) const = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RECORDED_H_
