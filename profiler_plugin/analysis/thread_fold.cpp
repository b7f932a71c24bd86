#include "keyway/profiler_plugin/analysis/thread_fold.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/analysis/row_table.h"

namespace keyway::profiler::internal {

void ThreadFold::Leave(std::int64_t end_ns) {
  const Frame frame = frames_.back();
  frames_.pop_back();
  RowSums& row = *frame.row;
  --row.open;
  AddTime(row, frame.start_ns, end_ns, frame.inner_ns);
  if (frame.allocations > 0 || frame.all.host != 0 || frame.all.device != 0) {
    row.self += {0, 0, frame.own.host, frame.own.device};
    if (row.open == 0) row.total += {0, 0, frame.all.host, frame.all.device};
    frames_.back().all.host += frame.all.host;
    frames_.back().all.device += frame.all.device;
  }
  if (with_flops_ > 0 || frame.flops_inside > 0) {
    // This is the rule of ProfileData::CountFlopsOnce.
    const auto ns = static_cast<double>(end_ns - frame.start_ns);
    const std::uint64_t flops = std::max(frame.flops, frame.flops_inside);
    row.within_flops.cpu_ns += ns - frame.inner_ns;
    frames_.back().flops_inside += flops;
    if (frame.flops > 0 && --with_flops_ == 0) row.AddFlops(flops, ns);
  }
  // A step cannot begin inside an event and end outside it.
  if (frames_.size() < step_depth_) BeginStep(end_ns);
}

void ThreadFold::AddAsync(RowSums& row, std::int64_t start_ns, std::int64_t end_ns,
                          std::uint64_t flops) {
  const Amounts total{static_cast<double>(end_ns - start_ns)};
  row.NoteTime(start_ns, end_ns);
  row.Add({}, total);
  if (flops > 0) row.AddFlops(flops, total.cpu_ns);
  row.total += total;
}

void ThreadFold::AddAllocation(std::int64_t ns, std::int64_t bytes, std::int64_t device) {
  Frame& owner = frames_.back();
  (device < 0 ? owner.own.host : owner.own.device) += static_cast<double>(bytes);
  (device < 0 ? owner.all.host : owner.all.device) += static_cast<double>(bytes);
  if (owner.allocations++ == 0) owner.first_allocation_ns = ns;
  is_step_empty_ = false;
}

void ThreadFold::BeginStep(std::int64_t ns) {
  step_depth_ = frames_.size();
  before_step_ = frames_.back();
  step_start_ns_ = ns;
  is_step_empty_ = true;
}

void ThreadFold::EndStep(RowSums& row, std::int64_t ns) {
  // What the innermost open event has gained during the step moves to the step.
  const Frame parent = frames_.back();
  const bool has_begun_in_step = frames_.size() > step_depth_;
  const Frame before = has_begun_in_step
                           ? Frame{parent.row, parent.start_ns, parent.tag, parent.flops}
                           : before_step_;
  frames_.back() = before;
  Enter(row, has_begun_in_step ? parent.start_ns : step_start_ns_, 0);
  Frame& step = frames_.back();
  step.flops_inside = parent.flops_inside - before.flops_inside;
  step.inner_ns = parent.inner_ns - before.inner_ns;
  step.own = {parent.own.host - before.own.host, parent.own.device - before.own.device};
  step.all = {parent.all.host - before.all.host, parent.all.device - before.all.device};
  step.allocations = parent.allocations - before.allocations;
  Leave(ns);
  BeginStep(ns);
}

std::size_t ThreadFold::Finish(std::int64_t ns, RowSums* steps, RowSums& memory) {
  const std::size_t unfinished = frames_.size() - 1;
  while (frames_.size() > step_depth_) Leave(ns);
  if (steps != nullptr && !is_step_empty_) EndStep(*steps, ns);
  while (has_open_events()) Leave(ns);

  const Frame& thread = frames_[0];
  if (thread.allocations == 0) return unfinished;
  const Amounts bytes{0, 0, thread.own.host, thread.own.device};
  memory.NoteTime(thread.first_allocation_ns, thread.first_allocation_ns);
  memory.self += bytes;
  memory.total += bytes;
  memory.durations.cpu.Add({0, thread.allocations});
  return unfinished;
}

void ThreadFold::AddToOpen(int change) {
  std::for_each(frames_.begin() + 1, frames_.end(),
                [change](Frame& frame) { frame.row->open += change; });
}

}  // namespace keyway::profiler::internal
