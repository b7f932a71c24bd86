// Times and percentages, for each event or for each group of like events.

#ifndef KEYWAY_PROFILER_PLUGIN_SUMMARY_H_
#define KEYWAY_PROFILER_PLUGIN_SUMMARY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {

class Summary;
struct FunctionEvent;

namespace internal {
void SetWarnings(Summary& summary, std::vector<std::string> warnings);
Summary SummaryOfRows(std::vector<FunctionEvent> rows, std::uint64_t dropped_events);
class SummaryBuilder;
struct Durations;
}  // namespace internal

// One row of a summary: a plain value, which needs no Profile.
struct FunctionEvent {
  std::string name;
  EventKind kind = EventKind::kOperator;
  bool is_async = false;  // Then it has no self time, and no share of the total.

  // Set for a single event, and for a group if the summary is grouped by it.
  std::string overload;
  std::string shapes;  // "[[2, 3], []]"
  std::optional<std::int64_t> graph_id;
  std::optional<std::int64_t> thread_id;
  std::vector<std::string> stack;  // Only if grouped by it.

  std::int64_t count = 0;

  // "Self" leaves out the children. A total counts an event inside another of its row only once.
  // An operator's device time is that of the work which it launched.
  double self_cpu_us = 0;
  double cpu_total_us = 0;
  double cpu_avg_us = 0;
  double self_device_us = 0;
  double device_total_us = 0;
  double device_avg_us = 0;

  // Of the summary's self_cpu_us() and self_device_us(), from 0 to 100; 0 if that is 0.
  double self_cpu_percent = 0;
  double total_cpu_percent = 0;
  double self_device_percent = 0;
  double total_device_percent = 0;

  // Allocated less freed. What happened outside every event is in a row named "[memory]".
  std::int64_t self_cpu_memory_bytes = 0;
  std::int64_t cpu_memory_bytes = 0;
  std::int64_t self_device_memory_bytes = 0;
  std::int64_t device_memory_bytes = 0;

  std::uint64_t flops = 0;

  // Of its events' total times. A percentile is the shortest time that so many do not exceed. They
  // are exact, except that percentiles are within 1% once summaries have been added up.
  double cpu_min_us = 0;
  double cpu_max_us = 0;
  double cpu_p50_us = 0;
  double cpu_p90_us = 0;
  double cpu_p99_us = 0;
  double device_min_us = 0;
  double device_max_us = 0;
  double device_p50_us = 0;
  double device_p90_us = 0;
  double device_p99_us = 0;

  std::string backend;  // Set as `overload` is.

  // Not for use. It is for adding rows up.
  std::shared_ptr<const internal::Durations> internal_durations;
};

struct SummaryOptions {
  // Rows are always apart by name and kind. These set them further apart.
  bool group_by_overload = false;
  bool group_by_shapes = false;
  bool group_by_graph = false;
  bool group_by_thread = false;
  int group_by_stack = 0;  // This many of the innermost frames.

  // PyTorch's rules in place of ours: events are nested by their times, an only child with its
  // parent's name is not counted, other recursion is counted twice and so may pass 100%, and
  // total_device_percent is the share of self time. Time in Python functions is nobody's self time,
  // collectives are async, and a backward event has the stack of its forward one.
  bool torch_compatible = false;

  bool group_by_backend = false;
};

// Rows and their totals. A plain value.
class Summary {
 public:
  // In order of first appearance, until sorted. A temporary gives them away, so a loop over
  // `KeyAverages(profile).rows()` is safe.
  const std::vector<FunctionEvent>& rows() const& { return rows_; }
  std::vector<FunctionEvent> rows() && { return std::move(rows_); }

  // The self CPU time of all rows, and the time of all kernels, copies and memsets.
  double self_cpu_us() const { return self_cpu_us_; }
  double self_device_us() const { return self_device_us_; }

  // As in the profile.
  std::uint64_t dropped_events() const { return dropped_events_; }
  std::uint64_t unfinished_events() const { return unfinished_events_; }
  std::vector<std::string> warnings() const { return warnings_; }
  std::string device_name() const { return device_name_; }  // Such as "CUDA".

  // A stable sort: text ascending, and numbers descending. `column` is the name of a field above,
  // or PyTorch's name for it, such as "self_cuda_time_total". Throws, with the names, for another.
  void SortBy(std::string_view column);

  // Adds another summary, such as that of the next cycle of a schedule, as if both profiles had
  // been one. Rows that are alike become one, and the shares are worked out again. It takes time in
  // proportion to the rows of both. Throws if only one of the two is torch_compatible.
  Summary& operator+=(const Summary& other);

 private:
  friend class internal::SummaryBuilder;
  friend Summary internal::SummaryOfRows(std::vector<FunctionEvent> rows,
                                         std::uint64_t dropped_events);
  friend void internal::SetWarnings(Summary& summary, std::vector<std::string> warnings);

  void SetShares();

  std::vector<FunctionEvent> rows_;
  bool is_torch_compatible_ = false;
  double self_cpu_us_ = 0;
  double self_device_us_ = 0;
  std::uint64_t dropped_events_ = 0;
  std::uint64_t unfinished_events_ = 0;
  std::vector<std::string> warnings_;
  std::string device_name_;
};

// A row for each group of events. All steps share the row "ProfilerStep*". One pass over the
// profile, safe on any thread.
Summary KeyAverages(const Profile& profile, const SummaryOptions& options = {});

// A row for each event but allocations, of about 400 bytes. It heeds only `torch_compatible` and
// `group_by_stack`.
Summary FunctionEvents(const Profile& profile, const SummaryOptions& options = {});

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_SUMMARY_H_
