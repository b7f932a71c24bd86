// Adds one thread's events to rows as they go by, and keeps only those that are open. The rows come
// out as they would from Results.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_THREAD_FOLD_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_THREAD_FOLD_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "keyway/profiler_plugin/analysis/places.h"
#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// Events must be given in the order of time, and must nest.
class ThreadFold {
 public:
  // Whether rows can be made in this way. A graph id or a place may come from another thread, and
  // PyTorch's rules look ahead.
  static bool CanMake(const SummaryOptions& options) {
    return !options.group_by_graph && !options.torch_compatible && !Places::AreWanted(options);
  }

  // The first step begins at `first_ns`.
  explicit ThreadFold(std::int64_t first_ns) : frames_(1) { BeginStep(first_ns); }

  std::int64_t last_end_ns() const { return last_end_ns_; }
  bool has_open_events() const { return frames_.size() > 1; }
  // The `tag` of the innermost open event.
  std::uint64_t innermost_tag() const { return frames_.back().tag; }

  // `tag` is for the caller to know the event by.
  void Enter(RowSums& row, std::int64_t start_ns, std::uint64_t tag, std::uint64_t flops = 0) {
    frames_.push_back({&row, start_ns, tag, flops});
    with_flops_ += flops > 0 ? 1 : 0;
    ++row.open;
    is_step_empty_ = false;
  }
  void Leave(std::int64_t end_ns);

  // Enter and Leave in one, for an event with nothing inside. It must not be an operator if FLOPs
  // are being counted.
  [[gnu::always_inline]] void AddLeaf(RowSums& row, std::int64_t start_ns, std::int64_t end_ns) {
    AddTime(row, start_ns, end_ns, 0);
    is_step_empty_ = false;
  }

  // An async event is in no tree, so it may be added at any time.
  static void AddAsync(RowSums& row, std::int64_t start_ns, std::int64_t end_ns,
                       std::uint64_t flops);

  // `device` is negative for the host.
  void AddAllocation(std::int64_t ns, std::int64_t bytes, std::int64_t device);

  // Puts a step around what has happened since the last one, by the rules of AddSteps.
  void EndStep(RowSums& row, std::int64_t ns);

  // Ends the open events at `ns`, and returns their number. If `steps` is not null, it is the row
  // for a last step. `memory` is the row for allocations outside any event.
  std::size_t Finish(std::int64_t ns, RowSums* steps, RowSums& memory);

  // Rows know which of their events are open. So while another thread is folded into the same rows,
  // this one must be suspended.
  void Suspend() { AddToOpen(-1); }
  void Resume() { AddToOpen(1); }

 private:
  // Allocated less freed, on the host and on devices.
  struct Bytes {
    double host = 0;
    double device = 0;
  };
  // An open event. The first frame stands for the thread itself, and has no row.
  struct Frame {
    RowSums* row = nullptr;
    std::int64_t start_ns = 0;
    std::uint64_t tag = 0;
    std::uint64_t flops = 0;
    std::uint64_t flops_inside = 0;  // Those of its descendants.
    double inner_ns = 0;             // The time of its children.
    Bytes own = {};
    Bytes all = {};  // With those of its descendants.
    std::uint64_t allocations = 0;
    std::int64_t first_allocation_ns = 0;
  };

  // Adds an event that is inside the innermost open one, and whose children took `inner_ns`.
  [[gnu::always_inline]] void AddTime(RowSums& row, std::int64_t start_ns, std::int64_t end_ns,
                                      double inner_ns) {
    const auto ns = static_cast<double>(end_ns - start_ns);
    frames_.back().inner_ns += ns;
    last_end_ns_ = end_ns;
    row.self.cpu_ns += ns - inner_ns;
    row.total_with_recursion.cpu_ns += ns;
    if (row.open == 0) row.total.cpu_ns += ns;
    if (__builtin_expect(row.MayBeFirst(start_ns), 0))
      row.NoteTime(start_ns, end_ns, frames_.size() - 1);
    row.durations.cpu.Add(end_ns - start_ns);
  }
  void BeginStep(std::int64_t ns);
  void AddToOpen(int change);

  std::vector<Frame> frames_;
  std::int64_t last_end_ns_ = INT64_MIN;
  int with_flops_ = 0;  // How many of them have FLOPs.
  // The current step can have begun only inside the first `step_depth_` frames. `before_step_` is
  // the last of those as it was at the step's start.
  std::size_t step_depth_ = 0;
  Frame before_step_;
  std::int64_t step_start_ns_ = 0;
  bool is_step_empty_ = true;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_THREAD_FOLD_H_
