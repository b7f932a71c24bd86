#include "keyway/profiler_plugin/trace_reader/lanes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

Lanes::Process& Lanes::ProcessOf(simdjson::dom::element pid) {
  std::string_view text = TextOf(pid);
  int rank = -1;
  std::int64_t number = 0;
  if (const std::size_t end = text.find("] ");
      absl::StartsWith(text, "[") && end != std::string_view::npos) {
    rank = RankOfLabel(text.substr(0, end));
    text.remove_prefix(end + 2);
  }
  const bool is_name = pid.is_string() && !absl::SimpleAtoi(text, &number);
  if (is_name || !pid.is_string()) number = is_name ? NumberOfName(text) : NumberOfId(pid);
  const auto [entry, is_new] = processes_.try_emplace({rank, number});
  if (is_new) entry->second = {rank, number, is_name ? std::string(text) : ""};
  return entry->second;
}

const Lanes::Process& Lanes::ProcessOf(Index track) const {
  return processes_.at({data_.tracks[track].rank, data_.tracks[track].pid});
}

// A label's rank is the first number in it, or 0 if it has none. If another label already has that
// rank, this one gets the rank after the highest so far.
int Lanes::RankOfLabel(std::string_view label) {
  if (const auto known = ranks_by_label_.find(label); known != ranks_by_label_.end())
    return known->second;
  constexpr std::string_view kDigits = "0123456789";
  const std::string_view from_number =
      label.substr(std::min(label.find_first_of(kDigits), label.size()));
  int rank = 0;
  if (!absl::SimpleAtoi(
          from_number.substr(0, std::min<std::size_t>(from_number.find_first_not_of(kDigits), 9)),
          &rank))
    rank = 0;
  int highest = -1;
  bool is_taken = false;
  for (const auto& [other_label, other] : ranks_by_label_) {
    highest = std::max(highest, other);
    is_taken |= other == rank;
  }
  return ranks_by_label_[std::string(label)] = is_taken ? highest + 1 : rank;
}

std::int64_t Lanes::NumberOfId(simdjson::dom::element id) {
  if (id.type() == simdjson::dom::element_type::INT64) return id.get_int64().value_unsafe();
  const std::optional<std::int64_t> integer = ConvertToInteger(id);
  return integer ? *integer : NumberOfName(TextOf(id));
}

// An id that is text gets a number from 2^30 up, which is above any Linux process or thread id.
std::int64_t Lanes::NumberOfName(std::string_view name) {
  return (std::int64_t{1} << 30) + names_.Add(name);
}

Index Lanes::ThreadOf(const Process& process, simdjson::dom::element tid) {
  const std::size_t known = data_.tracks.size();
  const Index track = TrackOf(process.rank, process.pid, NumberOfId(tid), false);
  if (track == known && !IntegerOf(tid)) data_.tracks[track].name = TextOf(tid);
  return track;
}

Index Lanes::Stream(int rank, std::int64_t device, std::int64_t stream) {
  return TrackOf(rank, device, stream, true);
}

Index Lanes::TrackOf(int rank, std::int64_t pid, std::int64_t tid, bool is_device) {
  const auto [entry, is_new] =
      tracks_.try_emplace({rank, pid, tid, is_device}, data_.tracks.size());
  if (is_new) data_.tracks.push_back({pid, tid, is_device, "", rank});
  return entry->second;
}

void Lanes::Finish(int rank) {
  for (Index track = first_track_; track < data_.tracks.size(); ++track) {
    if (!data_.tracks[track].is_device) data_.tracks[track].process_name = ProcessOf(track).name;
    if (data_.tracks[track].rank < 0) data_.tracks[track].rank = rank;
  }
}

}  // namespace keyway::profiler::internal
