// Summarises a long stream a part at a time.
//
// A stream has each event in the batch in which it ended, so a long one comes after its children. A
// first pass collects the few events that are late in that way: those that come in a later part
// than something which began after them. A second pass can then fold each thread in the order of
// time.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/thread_fold.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"

namespace keyway::profiler::internal {
namespace {

class StreamFold {
 public:
  explicit StreamFold(const SummaryOptions& options) : table_(options) {}

  // False if the file has something that takes all its Results to get right.
  bool is_right() const { return is_right_; }

  void FindLate(const ProfileData& part) {
    RowFinder finder(part, table_);
    threads_.resize(part.tracks.size());
    for (const Result& result : part.results) {
      is_right_ &=
          !result.is_python_frame && (result.can_own() || result.kind() == EventKind::kAllocation);
      Thread& thread = threads_[result.track];
      if (result.is_async) continue;
      if (result.start_ns <= thread.latest_in_parts) thread.late.push_back(EventOf(result, finder));
      thread.latest = std::max(thread.latest, result.start_ns);
    }
    for (Thread& thread : threads_) thread.latest_in_parts = thread.latest;
  }

  void BeginSecondPass() {
    for (Thread& thread : threads_) {
      std::stable_sort(thread.late.begin(), thread.late.end());
      thread.latest = thread.latest_in_parts = INT64_MIN;
    }
  }

  void Add(const ProfileData& part) {
    RowFinder finder(part, table_);
    threads_.resize(std::max(threads_.size(), part.tracks.size()));
    for (const Result& result : part.results) {
      const Event event = EventOf(result, finder);
      table_.unfinished_events += result.finished ? 0 : 1;
      Thread& thread = threads_[result.track];
      if (result.is_async) {
        ThreadFold::AddAsync(*event.row, event.start_ns, event.end_ns, event.flops);
      } else if (event.start_ns > thread.latest_in_parts) {
        (event.start_ns > thread.latest ? thread.in_order : thread.out_of_order).push_back(event);
        thread.latest = std::max(thread.latest, event.start_ns);
      }
    }
    for (Thread& thread : threads_) {
      if (!thread.in_order.empty()) FoldPart(thread);
    }
  }

  Summary Finish(const ProfileData& data) && {
    for (Thread& thread : threads_) {
      thread.fold.Resume();
      LeaveUntil(INT64_MAX, thread.fold);
      if (thread.memory != nullptr) thread.fold.Finish(0, nullptr, *thread.memory);
      table_.last_end_ns = std::max(table_.last_end_ns, thread.fold.last_end_ns());
    }
    return std::move(table_).Finish(data);
  }

 private:
  struct Event {
    bool operator<(const Event& other) const {
      return start_ns != other.start_ns ? start_ns < other.start_ns : end_ns > other.end_ns;
    }

    std::int64_t start_ns;
    std::int64_t end_ns;
    RowSums* row;
    std::uint64_t flops;
    std::int64_t bytes;  // These two are for an allocation.
    int device;
  };
  struct Thread {
    std::int64_t latest = INT64_MIN;           // The latest start so far.
    std::int64_t latest_in_parts = INT64_MIN;  // The same, before the current part.
    std::vector<Event> late;
    std::size_t late_folded = 0;
    std::vector<Event> in_order;  // These two have the current part.
    std::vector<Event> out_of_order;
    ThreadFold fold{0};         // An event's tag is its end.
    RowSums* memory = nullptr;  // The row for allocations, if it has any.
  };

  static Event EventOf(const Result& result, RowFinder& finder) {
    const auto* const op = result.As<OperatorPayload>();
    const auto* const given = result.As<AllocationPayload>();
    const AllocationPayload allocation = given != nullptr ? *given : AllocationPayload();
    return {result.start_ns,
            result.end_ns,
            &finder.Of(result, result.stack),
            op != nullptr ? op->flops : 0,
            allocation.bytes,
            allocation.device};
  }

  static std::int64_t InnermostEnd(const ThreadFold& fold) {
    return static_cast<std::int64_t>(fold.innermost_tag());
  }
  static void LeaveUntil(std::int64_t ns, ThreadFold& fold) {
    while (fold.has_open_events() && InnermostEnd(fold) <= ns) fold.Leave(InnermostEnd(fold));
  }

  void Fold(const Event& event, Thread& thread) {
    ThreadFold& fold = thread.fold;
    LeaveUntil(event.start_ns, fold);
    is_right_ &= !fold.has_open_events() || event.end_ns <= InnermostEnd(fold);
    if (!is_right_) return;
    if (event.row->identity->kind != EventKind::kAllocation)
      return fold.Enter(*event.row, event.start_ns, event.end_ns, event.flops);
    thread.memory = event.row;
    fold.AddAllocation(event.start_ns, event.bytes, event.device);
  }

  void FoldPart(Thread& thread) {
    std::vector<Event> others = std::exchange(thread.out_of_order, {});
    for (; thread.late_folded < thread.late.size() &&
           thread.late[thread.late_folded].start_ns <= thread.latest;
         ++thread.late_folded)
      others.push_back(thread.late[thread.late_folded]);
    std::stable_sort(others.begin(), others.end());
    thread.fold.Resume();
    auto other = others.begin();
    for (const Event& event : thread.in_order) {
      for (; other != others.end() && *other < event; ++other) Fold(*other, thread);
      Fold(event, thread);
    }
    for (; other != others.end(); ++other) Fold(*other, thread);
    thread.fold.Suspend();
    thread.latest_in_parts = thread.latest;
    thread.in_order = std::vector<Event>();
  }

  RowTable table_;
  std::deque<Thread> threads_;  // By track.
  bool is_right_ = true;
};

}  // namespace

Summary SummarizeTraceFile(FileSource& source, int rank, const SummaryOptions& options,
                           std::size_t& hash, std::size_t events_in_a_part) {
  std::unique_ptr<ProfileData> data;
  const auto read = [&](InParts* parts) {
    if (data != nullptr) source.Rewind();
    data = std::make_unique<ProfileData>();
    hash = ReadTraceFile(source, rank, *data, nullptr, parts);
  };
  StreamFold fold(options);
  bool has_parts = false;
  InParts parts;
  parts.events_in_a_part = events_in_a_part;
  parts.on_part = [&](const ProfileData& part) {
    has_parts = true;
    fold.FindLate(part);
  };
  read(ThreadFold::CanMake(options) ? &parts : nullptr);
  if (has_parts) {
    fold.FindLate(*data);
    if (fold.is_right()) {
      fold.BeginSecondPass();
      parts.on_part = [&fold](const ProfileData& part) { fold.Add(part); };
      read(&parts);
      fold.Add(*data);
    }
    if (fold.is_right()) return std::move(fold).Finish(*data);
    read(nullptr);
  }
  return KeyAverages(ProfileData::Finish(std::move(data)), options);
}

}  // namespace keyway::profiler::internal
