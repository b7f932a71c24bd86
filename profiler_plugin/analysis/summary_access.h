// What the rest of the profiler needs from a Summary beyond its public interface.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_SUMMARY_ACCESS_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_SUMMARY_ACCESS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct SummaryAccess {
  // What KeyAverages returns, but always made from Results, and never folded from records.
  static Summary OfResults(const Profile& profile, const SummaryOptions& options);

  // What FunctionEvents returns. `events`, unless it is null, gets the event of each row.
  static Summary OfEachEvent(const Profile& profile, SummaryOptions options,
                             std::vector<KinetoEvent>* events);

  // Adds one row to another, whatever their groups. Both must be shares of the same summary's time.
  static void AddRow(const FunctionEvent& other, FunctionEvent& row);
  static std::vector<FunctionEvent>& Rows(Summary& summary) { return summary.rows_; }
  // The same totals, with the rows at these indices. Throws std::out_of_range.
  static Summary WithOnlyRows(const Summary& summary, const std::vector<std::size_t>& indices);

  // A summary of rows that have CPU times only. It computes their percentages.
  static Summary OfRows(std::vector<FunctionEvent> rows, std::uint64_t dropped_events,
                        std::uint64_t unfinished_events = 0);

  static void SetWallTime(Summary& summary, double wall_us) { summary.SetWallTime(wall_us); }
  // For the table of several processes that ran side by side, of which `lead` is the one to go by.
  static void TakeWallTime(const Summary& lead, Summary& all) {
    all.wall_us_ = lead.wall_us_;
    all.outside_us_ = lead.outside_us_;
  }

  // For the sum of several profiles, some of which may have run side by side. `spans` has the
  // SpanOf each. The time that they share counts once.
  using Span = std::pair<double, double>;
  static Span SpanOf(const Summary& one) { return {one.start_us_, one.wall_us_}; }
  static void CountWallTimeOnce(std::vector<Span> spans, Summary& sum);

  static std::vector<std::string>& Warnings(Summary& summary) { return summary.warnings_; }

  // The figures that only ever grow, for a summary of statistics that have been reset.
  static void SetSinceStart(Summary& summary, Summary since_start) {
    summary.since_start_ = std::make_shared<const Summary>(std::move(since_start));
  }
  static const Summary& SinceStart(const Summary& summary) {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the result is part of `summary`.
    return summary.since_start_ != nullptr ? *summary.since_start_ : summary;
  }

  // A summary as bytes, for another process or a pickle. Decode throws if the bytes end too soon. A
  // change to them needs a new number in python/keyway/_rows.py, and a way to read the old.
  static std::string Encode(const Summary& summary);
  static Summary Decode(std::string_view bytes);

 private:
  template <class Codec, class SummaryType>
  static void VisitFields(Codec& codec, SummaryType& summary);
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_SUMMARY_ACCESS_H_
