#include "keyway/profiler_plugin/assemble/decoder.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {
namespace {

// Looks up each operator, key, repeated scope and host stack once.
class Names {
 public:
  struct OperatorName {
    Id name = 0;
    Id overload = 0;
    bool is_external = false;
  };

  explicit Names(ProfileData& data) : data_(data), strings_(data.strings) {
    keys_[Key().index()] = strings_.Add(Key().name());
    for (const Key key : KeySet::All()) keys_[key.index()] = strings_.Add(key.name());
  }

  Id OfKey(int index) const { return keys_[index]; }

  OperatorName OfOperator(std::uint32_t id) {
    if (id >= operators_.size()) operators_.resize(id + 1);
    if (operators_[id].name == 0) {
      if (const std::optional<Operator> op = FindOperatorById(id)) {
        operators_[id] = {strings_.Add(op->name()), strings_.Add(op->overload()),
                          op->is_external()};
      }
    }
    return operators_[id];
  }

  Id OfScope(std::uint32_t id, std::string_view name) {
    if (id == 0) return strings_.Add(name);
    if (id >= scopes_.size()) scopes_.resize(id + 1);
    if (scopes_[id] == 0) scopes_[id] = strings_.Add(name);
    return scopes_[id];
  }

  Id OfStack(const Start& start) {
    const std::string_view address = start.Detail(Tag::kHostStack);
    if (address.empty()) return data_.AddNativeStack(start.Detail(Tag::kStack));
    const StackFrame* frame = nullptr;
    std::memcpy(static_cast<void*>(&frame), address.data(), address.size());
    const auto [entry, is_new] = host_stacks_.try_emplace(frame);
    if (is_new) {
      std::vector<std::string_view> frames;
      for (; frame != nullptr; frame = frame->caller)
        frames.emplace_back(StringRef(frame->text).data());
      entry->second = data_.AddTextStack(frames);
    }
    return entry->second;
  }

 private:
  ProfileData& data_;
  TextTable& strings_;
  std::array<Id, Key().index() + 1> keys_{};
  std::vector<OperatorName> operators_;
  std::vector<Id> scopes_;
  absl::flat_hash_map<const StackFrame*, Id> host_stacks_;
};

// Replays one thread's records against a stack of its open events.
class LogDecoder {
 public:
  LogDecoder(const Capture& capture, LogView& log, Index track, Names& names, ProfileData& data,
             TokenIndices& wanted)
      : log_(log),
        clock_(capture.first, capture.last),
        stop_ns_(capture.last.unix_ns),
        track_(track),
        names_(names),
        data_(data),
        results_(data.results),
        wanted_(wanted),
        first_(static_cast<Index>(results_.size())),
        // Earlier events are cut to this, or their overwritten children would become their self
        // time.
        now_ns_(clock_.TicksToUnixNs(std::max(capture.first.ticks, log.oldest_ticks))),
        step_{first_, now_ns_, std::nullopt} {}

  void Decode() {
    for (Segment& segment : log_.segments) {
      ReadRecords(segment.words(), segment.first_number, *this);
      // The next results can have these pages, which lowers the peak and spares fresh ones.
      const RecorderLock lock;
      segment = {};
    }
    now_ns_ = std::max(now_ns_, stop_ns_);
    for (const Open& open : detached_) results_[open.index].finished = false;
    for (const Open& open : open_) results_[open.index].finished = false;
    if (step_.number && step_.first_index < results_.size()) {
      // The step after the last call to Step(), which holds what is still open.
      while (!open_.empty() && open_.back().index >= step_.first_index) open_.pop_back();
      AddStep(*step_.number);
    }
    if (any_async_) LiftChildrenOfAsyncScopes();
  }

  void OnStart(const Start& start) {
    const auto index = static_cast<Index>(results_.size());
    Result& result = Add(start.record.ticks());
    result.end_ns = std::max(stop_ns_, now_ns_);
    result.correlation_id = index + 1;
    const bool has_details = start.end != start.record.end();
    if (start.record.tag() == Tag::kOperator) {
      const Names::OperatorName name = names_.OfOperator(start.record.operator_id());
      result.name = name.name;
      result.payload = OperatorPayload{
          name.overload, name.is_external ? 0 : names_.OfKey(start.record.key_index()),
          has_details ? data_.inputs.Add(start.Detail(Tag::kInputs)) : 0};
    } else {
      SetScope(start, result);
    }
    if (has_details) result.stack = names_.OfStack(start);

    const auto number = static_cast<Word>(start.number & kDataMask);
    if (!wanted_.empty()) {
      if (const auto found = wanted_.find(log_.tag | number); found != wanted_.end()) {
        found->second = index;
      }
    }
    if (!log_.foreign_ends.empty() && log_.foreign_ends.contains(number)) {
      result.end_ns = std::max(now_ns_, clock_.TicksToUnixNs(log_.foreign_ends.at(number)));
      return MakeAsync(index);
    }
    open_.push_back({index, number});
  }

  void OnEnd(Record record) {
    Advance(record.ticks());
    if (open_.empty() || open_.back().number != record.data()) {
      if (!Untangle(record.data())) return;
    }
    const Index index = open_.back().index;
    open_.pop_back();
    results_[index].end_ns = now_ns_;
    // A step cannot begin inside an event and end outside it.
    if (index < step_.first_index) {
      step_ = {static_cast<Index>(results_.size()), now_ns_, step_.number};
    }
  }

  void OnOther(Record record) {
    if (record.tag() == Tag::kAllocation) {
      const auto allocation = record.As<AllocationRecord>();
      Result& result = Add(allocation.ticks);
      result.name = data_.strings.Add(kAllocationName);
      result.payload = AllocationPayload{allocation.address, allocation.bytes,
                                         static_cast<int>(allocation.device)};
    } else if (record.tag() == Tag::kStep) {
      const auto step = record.As<StepRecord>();
      Advance(step.ticks);
      AddStep(step.finished_step);
    } else if (record.tag() != Tag::kNumber && !open_.empty()) {
      results_[open_.back().index].set_sequence(static_cast<Id>(data_.sequences.size()));
      data_.sequences.push_back({record.As<std::int64_t>(), record.tag() == Tag::kBackward});
    }
  }

 private:
  struct Open {
    Index index;
    Word number;
  };
  // The step that is under way.
  struct Step {
    Index first_index;
    std::int64_t start_ns;
    std::optional<std::int64_t> number;  // Known once one has ended.
  };

  // Time never runs backwards on a thread, even if it moves between cores.
  void Advance(std::uint64_t ticks) { now_ns_ = std::max(now_ns_, clock_.TicksToUnixNs(ticks)); }

  Index Innermost() const { return open_.empty() ? kNone : open_.back().index; }

  Result& Add(std::uint64_t ticks) {
    Advance(ticks);
    Result& result = results_.emplace_back();
    result.start_ns = result.end_ns = now_ns_;
    result.track = track_;
    result.parent = Innermost();
    return result;
  }

  void SetScope(const Start& start, Result& result) {
    const RepeatedScope scope = start.Scope();
    result.name = names_.OfScope(start.record.data(), scope.name);
    result.payload = ScopePayload{};
    if (scope.graph_id) result.payload = GraphPayload{*scope.graph_id};
  }

  void MakeAsync(Index index) { any_async_ = results_[index].is_async = true; }

  // Deals with an end that is not the innermost event's. Operators always nest, so it is the scopes
  // that are out of order. Returns whether the event has become the innermost.
  bool Untangle(Word number) {
    const auto is_it = [number](const Open& open) { return open.number == number; };
    const auto found = std::find_if(open_.rbegin(), open_.rend(), is_it);
    if (found != open_.rend() && results_[found->index].kind() == EventKind::kOperator) {
      for (; !is_it(open_.back()); open_.pop_back()) {
        MakeAsync(open_.back().index);
        detached_.push_back(open_.back());
      }
      return true;
    }
    std::vector<Open>& list = found != open_.rend() ? open_ : detached_;
    const auto scope = std::find_if(list.rbegin(), list.rend(), is_it);
    if (scope != list.rend()) {
      MakeAsync(scope->index);
      results_[scope->index].end_ns = now_ns_;
      list.erase(std::next(scope).base());
    }
    return false;
  }

  // Ends the step now. It goes inside the innermost open event, and takes over the children that
  // this has gained during the step, so the events nest wherever Step() was called.
  void AddStep(std::int64_t number) {
    const auto index = static_cast<Index>(results_.size());
    const Index parent = Innermost();
    std::int64_t start_ns = std::min(step_.start_ns, now_ns_);
    for (Index child = step_.first_index; child < index; ++child) {
      if (results_[child].is_async || InTree(results_[child].parent) != parent) continue;
      results_[child].parent = index;
      start_ns = std::min(start_ns, results_[child].start_ns);
    }
    Result& step = results_.emplace_back();
    step.start_ns = parent == kNone ? start_ns : std::max(start_ns, results_[parent].start_ns);
    step.end_ns = now_ns_;
    step.correlation_id = index + 1;
    step.name = data_.strings.Add(absl::StrCat(kStepPrefix, number));
    step.track = track_;
    step.parent = parent;
    step.payload = ScopePayload{};
    step_ = {index + 1, now_ns_, number + 1};
  }

  // `index`, or its nearest ancestor that is not async.
  Index InTree(Index index) const {
    while (index != kNone && results_[index].is_async) index = results_[index].parent;
    return index;
  }

  void LiftChildrenOfAsyncScopes() {
    for (Index index = first_; index < results_.size(); ++index) {
      results_[index].parent = InTree(results_[index].parent);
    }
    for (Index index = first_; index < results_.size(); ++index) {
      if (results_[index].is_async) results_[index].parent = kNone;
    }
  }

  LogView& log_;
  const TickConverter clock_;
  const std::int64_t stop_ns_;
  const Index track_;
  Names& names_;
  ProfileData& data_;
  support::BigVector<Result>& results_;
  TokenIndices& wanted_;
  const Index first_;

  std::int64_t now_ns_;
  Step step_;
  std::vector<Open> open_;
  std::vector<Open> detached_;  // Async scopes that have not ended yet.
  bool any_async_ = false;
};

}  // namespace

void Decode(Capture& capture, ProfileData& data, TokenIndices& wanted) {
  Names names(data);
  absl::flat_hash_map<std::int64_t, Index> tracks;
  data.dropped_events += capture.dropped_events;
  for (LogView& log : capture.logs) {
    data.dropped_events += log.dropped_events;
    if (log.most_events == 0) continue;
    const auto [track, is_new] = tracks.emplace(log.thread_id, data.tracks.size());
    if (is_new) data.tracks.push_back({getpid(), log.thread_id, false, log.thread_name});
    LogDecoder(capture, log, track->second, names, data, wanted).Decode();
  }
  LinkSequences(data, 0);
}

}  // namespace keyway::profiler::internal
