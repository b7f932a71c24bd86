#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORD_FOLD_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORD_FOLD_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/thread_fold.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/names.h"
#include "keyway/profiler_plugin/assemble/survey.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// Adds the events of logs to a summary's rows, without making Results of them.
class RecordFold {
 public:
  // `decoding.data` gets only names and tracks.
  RecordFold(Decoding& decoding, RowTable& table);

  // No event is taken to begin before `first_ns`, and those that are open end at `last_ns`.
  void Add(const Committed::Log& log, const LogSurvey& survey, std::int64_t first_ns,
           std::int64_t last_ns);

  // False if the logs had something that takes Results to get right.
  bool is_right() const {
    return !(has_steps_ && has_scopes_like_steps_) &&
           !(has_reroutes_ && table_.options().group_by_backend);
  }

  // The visitor interface of ReadRecord.
  void OnStart(const Start& start);
  void OnEnd(Word number, std::uint64_t ticks);
  void OnOther(Record record);

 private:
  struct Recent {
    Word subject = ~Word{0};  // As ShortSubject takes it.
    RowSums* row = nullptr;
  };

  std::int64_t Advance(std::uint64_t ticks);
  RowSums& RowOf(const Start& start, bool is_async);
  RowSums& RowOf(Word subject, const Position& position);
  template <class Payload>
  RowSums& RowNamed(std::string_view name);
  const Word* AddLeaves(const Word* at, const Word* end, Position& position);

  Decoding& decoding_;
  RowTable& table_;
  RowFinder finder_;
  const Names::Details details_;
  // A direct-mapped cache of the rows of events that have no details which matter.
  std::array<Recent, 1024> recent_;
  bool has_steps_ = false;
  bool has_scopes_like_steps_ = false;  // Those could be inside or around steps.
  bool has_reroutes_ = false;

  // These are of the current log.
  Index track_ = 0;
  std::int64_t now_ns_ = 0;
  ThreadFold fold_{0};
  absl::Span<const LogSurvey::AsyncEvent> async_events_;  // Those that have yet to begin.
  RowSums* steps_ = nullptr;                              // Null until a step has ended.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORD_FOLD_H_
