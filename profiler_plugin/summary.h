// Summaries of a profile: times and percentages for each event, or for each group of similar
// events.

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

namespace internal {
struct SummaryAccess;
class RowTable;
struct Durations;
}  // namespace internal

// One row of a summary: a plain value, which needs no Profile.
struct FunctionEvent {
  std::string name;
  EventKind kind = EventKind::kOperator;
  bool is_async = false;  // An async row has no self time, and no share of the total.

  // These fields are set in a row of FunctionEvents(). In a row of KeyAverages(), each is set only
  // if SummaryOptions groups by it.
  std::string overload;
  std::string shapes;  // "[[2, 3], []]"
  std::optional<std::int64_t> graph_id;
  std::optional<std::int64_t> thread_id;
  std::vector<std::string> stack;  // Set only with SummaryOptions::group_by_stack.

  std::int64_t count = 0;

  // A self time leaves out the event's children, and a total includes them. If an event is nested
  // in another of the same row, as in recursion, a total counts that time only once. An operator's
  // device time is the duration of the device work that it launched. A device total also has the
  // work of a backward pass that the event waited for, on autograd's own thread.
  double self_cpu_us = 0;
  double cpu_total_us = 0;
  double cpu_avg_us = 0;
  double self_device_us = 0;
  double device_total_us = 0;
  double device_avg_us = 0;

  // Percentages of the summary's self_cpu_us() or self_device_us(), from 0 to 100. They are 0 if
  // the summary's figure is 0.
  double self_cpu_percent = 0;
  double total_cpu_percent = 0;
  double self_device_percent = 0;
  double total_device_percent = 0;

  // Bytes allocated minus bytes freed. Allocations and frees outside any event are in a row named
  // "[memory]".
  std::int64_t self_cpu_memory_bytes = 0;
  std::int64_t cpu_memory_bytes = 0;
  std::int64_t self_device_memory_bytes = 0;
  std::int64_t device_memory_bytes = 0;

  // An operator's FLOPs are all that it does. So of operators that are inside each other, only the
  // outermost that has a formula counts.
  std::uint64_t flops = 0;

  // The distribution of the total times of the row's events. The Nth percentile is the shortest of
  // those times that at least N% of the events do not exceed. The minimum and maximum are exact. So
  // are the percentiles of up to 1,024 events, and those of more are within 1%.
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

  // As on KinetoEvent. They are set by group_by_backend, and in a row for each event.
  std::string backend;
  std::string fell_back_from;

  // `flops` over the total time of the events that had any: their device time if they have that,
  // and otherwise their CPU time.
  double flops_per_second = 0;
  // The part of an operator's self time that no FLOPs stand for. It is device time if the summary
  // has any.
  double self_us_without_flops = 0;

  // Each is set only if SummaryOptions groups by it. A backward event has the first three of its
  // forward one.
  std::string line;  // The innermost Python frame that is the user's own, if stacks were recorded.
  std::string module;  // The innermost module's path, or without Python the names of the scopes,
                       // with dots between.
  std::string label;   // The innermost scope's argument "label", or else its name.
  std::string dtype;   // That of the first tensor, if shapes were recorded.
  std::optional<std::int64_t> rank;

  // Internal: histograms of the events' times, from which percentiles are recomputed when rows are
  // added together.
  std::shared_ptr<const internal::Durations> internal_durations;
};

struct SummaryOptions {
  // Events with different names or kinds always get different rows. Each of these options splits
  // the rows further.
  bool group_by_overload = false;
  bool group_by_shapes = false;
  bool group_by_graph = false;
  bool group_by_thread = false;
  int group_by_stack = 0;  // How many of the innermost frames to group by.

  // Follows PyTorch's rules instead of keyway's:
  //   - Events are nested by their times.
  //   - An only child with the same name as its parent is not counted.
  //   - Other recursion is counted at every level, so a total may exceed 100%.
  //   - total_device_percent is the share of self time.
  //   - Time in Python functions is not part of any row's self time.
  //   - Collectives are async.
  //   - A backward event has the stack of its forward event.
  //   - The device work of autograd's thread counts for no scope or step of another.
  bool torch_compatible = false;

  bool group_by_backend = false;
  bool group_by_line = false;
  bool group_by_module = false;
  bool group_by_label = false;
  bool group_by_dtype = false;
  bool group_by_rank = false;
};

// Rows and their totals. A Summary is a plain value, which needs no Profile. Several threads may
// read one at once, but SortBy and += need exclusive access.
class Summary {
 public:
  // The rows are in order of first appearance, until SortBy is called. A temporary Summary returns
  // them by value, so a loop over `KeyAverages(profile).rows()` is safe.
  const std::vector<FunctionEvent>& rows() const& { return rows_; }
  std::vector<FunctionEvent> rows() && { return std::move(rows_); }

  // The self CPU time of all rows, and the time of all kernels, copies and memsets.
  double self_cpu_us() const { return self_cpu_us_; }
  double self_device_us() const { return self_device_us_; }

  // The time of the steps or, if there are none, from the start of the first event or Python frame
  // to the end of the last; and what is left of that after all operators' self time. With operators
  // on several threads at once, more than that is in no operator. Statistics cover the time for
  // which they have been counting. Adding summaries adds these, as it does all times.
  double wall_us() const { return wall_us_; }
  double outside_operators_us() const { return outside_us_; }

  // These describe the profile that was summarised.
  std::uint64_t dropped_events() const { return dropped_events_; }
  std::uint64_t unfinished_events() const { return unfinished_events_; }
  // With FLOPs, one of these names the operators that have a tenth of the time and no FLOPs.
  std::vector<std::string> warnings() const;
  std::string device_name() const { return device_name_; }  // Such as "CUDA".

  // Sorts the rows stably, text in ascending order and numbers in descending order. `column` is the
  // name of a field of FunctionEvent, or PyTorch's name for it, such as "self_cuda_time_total". For
  // any other name it throws an Error that lists the valid ones.
  void SortBy(std::string_view column);

  // Adds another summary, such as that of the next cycle of a schedule, as if both profiles had
  // been one. Rows of the same group are merged, and the percentages are recomputed. It takes time
  // in proportion to the rows of both. Throws Error if only one of the two is torch_compatible.
  Summary& operator+=(const Summary& other);

 private:
  friend class internal::RowTable;
  friend struct internal::SummaryAccess;

  void ComputePercentages();
  // Call it once the rows are there.
  void SetWallTime(double wall_us);
  // Lowers the wall time to at most this, and the time in no operator in proportion.
  void ShortenWallTime(double wall_us);

  std::vector<FunctionEvent> rows_;
  // A new member below must also be added to SummaryAccess::WithOnlyRows.
  bool is_torch_compatible_ = false;
  bool with_flops_ = false;
  double self_cpu_us_ = 0;
  double self_device_us_ = 0;
  double start_us_ = 0;  // When the wall time began, if this is the summary of one profile.
  double wall_us_ = 0;
  double outside_us_ = 0;
  std::uint64_t dropped_events_ = 0;
  std::uint64_t unfinished_events_ = 0;
  std::vector<std::string> warnings_;
  std::string device_name_;
  // For statistics that have been reset, the figures since they began. Metrics are made from these.
  std::shared_ptr<const Summary> since_start_;
};

// Returns a row for each group of events. All steps share the row "ProfilerStep*". It is safe on
// any thread. A session's records are folded straight into rows, in about 10 ns an event and with
// no memory for each. A profile with a device, `torch_compatible`, and grouping by graph or by line
// to rank need the events to be built: see Profile::events().
Summary KeyAverages(const Profile& profile, const SummaryOptions& options = {});

// Returns a row for each event other than an allocation. A row takes about 400 bytes. Of the
// options, those for the overload, shapes, graph, thread and backend are always on. Safe on any
// thread.
Summary FunctionEvents(const Profile& profile, const SummaryOptions& options = {});

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_SUMMARY_H_
