// Reads one trace file. This handles the top-level JSON structure, the metadata and recovery from
// damaged events, and then runs the steps that link the events. EventReader interprets each event.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/profiler_plugin/trace_reader/batch_reader.h"
#include "keyway/profiler_plugin/trace_reader/byte_source.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/json_stream.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/perfetto_source.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::element;

constexpr std::int64_t kMaxBaseNs = 3'000'000'000'000'000'000;

std::string_view ProblemOf(simdjson::error_code error, std::string_view value) {
  if (error == simdjson::DEPTH_ERROR) return "this value is nested past the limit of 128 levels";
  if (error == simdjson::UTF8_ERROR)
    return "the value that starts here is not UTF-8. Save it as that";
  return absl::StrContains(value, "NaN") || absl::StrContains(value, "Infinity")
             ? "the value that starts here is not valid JSON, which has no NaN or Infinity"
             : "the value that starts here is not valid JSON";
}

class FileReader {
 public:
  FileReader(const FileSource& source, ByteSource& text, const ReadOptions& options,
             FileEvents& file)
      : source_(source),
        stream_(source, text),
        options_(options),
        file_(file),
        data_(file.data),
        events_(file, options.with_details) {
    if (parser_.allocate(0, kMaxJsonDepth) != SUCCESS) throw std::bad_alloc();
    // Reserve generously. Pages that are never touched take no physical memory, whereas growing the
    // vector would briefly hold two copies of it.
    constexpr std::size_t kSmallEventBytes = 64;
    if (data_.results.empty()) {
      data_.results.reserve(std::min<std::size_t>(source.file_size() / kSmallEventBytes, 1 << 25));
    }
  }

  void Read() {
    if (stream_.Take('{')) {
      ReadObject();
    } else if (stream_.Take('[')) {
      ReadEvents(true);
    } else {
      FailNotATrace(stream_.Peek() < 0 ? "it is empty" : "it does not start with '{' or '['");
    }
    if (stream_.Peek() >= 0) stream_.Fail(stream_.position(), "there is more after the JSON's end");
    if (!has_events_) FailNotATrace("it has no \"traceEvents\"");
    if (events_.event_count() == 0 && damaged_count_ > 0) throw Error(first_damage_);
    if (events_.event_count() == 0 && events_.malformed_count() > 0) {
      FailNotATrace("none of its elements has a \"ph\"");
    }
  }

  // Links the results and adds the file's warnings. Returns a hash of the results, by which
  // TwinCheck notices a trace that is given twice.
  std::size_t Finish(std::string_view name, int default_rank) {
    const std::uint64_t without_flops = with_flops_ ? events_.CountFlops() : 0;
    events_.Finish();
    ApplyLaneRoles(file_);
    file_.lanes.Finish(rank_.value_or(default_rank));
    std::uint64_t sum = 0;
    for (Index i = file_.first; i < data_.results.size(); ++i) {
      sum += static_cast<std::uint64_t>(data_.results[i].start_ns += base_ns_) * 31;
      sum += static_cast<std::uint64_t>(data_.results[i].end_ns += base_ns_) *
             data_.strings[data_.results[i].name].size();
    }
    for (std::size_t i = first_counter_; i < data_.counters.size(); ++i)
      data_.counters[i].ns += base_ns_;
    const LinkAmbiguities links = Link(data_, file_.first, true);
    data_.has_overlaps |= links.overlaps > 0;
    LinkSequences(data_, file_.first);
    if (options_.with_details) AddPythonStacks(data_, file_.first);

    // A file that keyway wrote already lists its warnings, which ReadMetadata has copied.
    std::vector<std::string> doubts =
        is_keyways_ ? std::vector<std::string>() : FindDoubts(file_, links);
    if (without_flops > 0 && !is_keyways_)
      doubts.push_back(
          absl::StrCat(without_flops, " operator(s) lack the inputs for their FLOPs."));
    if (damaged_count_ > 0) {
      doubts.push_back(absl::StrCat("Skipped as damaged: ", damaged_count_,
                                    " event(s), the first at byte ", first_damage_position_, "."));
    }
    if (events_.malformed_count() > 0) {
      doubts.push_back(absl::StrCat("Skipped for lack of a phase, a time or a beginning: ",
                                    events_.malformed_count(), " event(s)."));
    }
    if (!doubts.empty())
      data_.warnings.push_back(absl::StrCat(name, ": ", absl::StrJoin(doubts, " ")));
    // Files without events would all have one hash, and be reported as duplicates although nothing
    // is counted twice. So their names are hashed instead.
    return data_.results.size() == file_.first
               ? absl::HashOf(name)
               : absl::HashOf(sum, data_.results.size() - file_.first, rank_.value_or(0));
  }

 private:
  [[noreturn]] void FailNotATrace(std::string_view reason) const {
    stream_.Fail(
        stream_.position(),
        absl::StrCat(
            "this is not a trace: ", reason,
            ". Give a Kineto or Chrome trace in JSON, or a Perfetto trace that keyway wrote"));
  }

  element ParseNextValue() {
    const std::string_view value = stream_.TakeValue();
    element parsed;
    const simdjson::error_code error = parser_.parse(value.data(), value.size(), false).get(parsed);
    if (error != SUCCESS) stream_.Fail(stream_.position() - value.size(), ProblemOf(error, value));
    return parsed;
  }

  void ReadObject() {
    if (stream_.Take('}')) return;
    do {
      if (stream_.Peek() != '"') stream_.Expect('"', "a key");
      const std::string key(ParseNextValue().get_string().value_unsafe());
      stream_.Expect(':', "':'");
      if (key != "traceEvents") {
        ReadMetadata(key);
        continue;
      }
      stream_.Expect('[', "an array of events");
      ReadEvents(false);
    } while (stream_.Take(',') && stream_.Peek() != '}');
    stream_.Expect('}', "',' or '}'");
  }

  void ReadMetadata(std::string_view key) {
    const bool is_text = stream_.Peek() == '"';
    element value;
    if (!is_text) {
      value = ParseNextValue();
    } else if (const std::string_view text = stream_.TakeValue();
               parser_.parse(text.data(), text.size(), false).get(value) != SUCCESS) {
      // PyTorch has been known to write Windows paths here without escaping the backslashes. No
      // figure depends on a top-level string, so an invalid one is skipped.
      return file_.LeaveOut(absl::StrCat("the damaged value of '", key, "'"));
    }
    simdjson::dom::array list;
    if (key == "baseTimeNanoseconds") {
      base_ns_ = std::clamp<std::int64_t>(IntegerOf(value).value_or(0), 0, kMaxBaseNs);
    } else if (key == "distributedInfo" && value.is_object()) {
      data_.job.clear();
      const simdjson::dom::object job = value.get_object().value_unsafe();
      for (const auto [name, member] : job) {
        if (name != "rank") data_.job.push_back({std::string(name), ValueOf(member)});
        const std::int64_t number = IntegerOf(member).value_or(-1);
        if (name == "rank" && number >= 0 && number <= INT32_MAX) rank_ = static_cast<int>(number);
      }
    } else if (key == "deviceProperties") {
      if (!data_.device_properties.empty() || value.get(list) != SUCCESS) return;
      for (const element device : list) {
        if (!device.is_object()) continue;
        data_.device_properties.push_back(AttributesOf(device.get_object().value_unsafe()));
      }
    } else if (key == "keyway") {
      is_keyways_ = true;
      std::uint64_t dropped = 0;
      std::string_view text;
      if (value["droppedEvents"].get(dropped) == SUCCESS) data_.dropped_events += dropped;
      if (value["device"].get(text) == SUCCESS && !text.empty()) data_.device_name = text;
      if (value["warnings"].get(list) != SUCCESS) return;
      for (const element warning : list) {
        if (warning.get(text) == SUCCESS) data_.warnings.emplace_back(text);
      }
    } else if (key == "with_flops") {
      with_flops_ = IntegerOf(value).value_or(0) != 0;
    } else if (file_.left_out != nullptr && key != "schemaVersion" && key != "displayTimeUnit" &&
               key != kRunKey && key != kSnapshotKey) {
      if (file_.first > 0) return file_.LeaveOut("top-level keys of files after the first");
      data_.metadata.push_back({std::string(key), ValueOf(value)});
    }
  }

  // Reads the array of events, whose '[' has been consumed. `is_bare` means that the array is the
  // whole file, and not the "traceEvents" of an object.
  //
  // Events are parsed a window at a time where possible. If a window does not parse, because the
  // array ends in it or it has an error, its events are read one at a time, which also locates the
  // error.
  void ReadEvents(bool is_bare) {
    has_events_ = true;
    std::uint64_t window_end = 0;
    bool in_bulk = true;
    // There may be a comma after the last event, and a bare array need not be closed.
    while (stream_.Peek() != ']' && stream_.Peek() >= 0) {
      if (in_bulk || stream_.position() >= window_end) {
        in_bulk =
            stream_.TryTakeElements([this](auto text) { return batches_.Start(text); }, window_end);
      }
      if (!in_bulk) ReadOneEvent(is_bare);
      // A missing or doubled comma is accepted, since it leaves no doubt about where events begin.
      while (stream_.Take(',')) {
      }
    }
    batches_.Wait();
    if (!is_bare || stream_.Peek() >= 0) stream_.Expect(']', "']'");
  }

  // Reads the next event, or skips it if it is damaged. `may_end_here` says that the file may end
  // without closing the array.
  void ReadOneEvent(bool may_end_here) {
    bool has_open_string = false;
    const std::string_view text = stream_.PeekValue(has_open_string);
    element event;
    const simdjson::error_code error = parser_.parse(text.data(), text.size(), false).get(event);
    if (error == SUCCESS) {
      batches_.ReadOne(event, text);
      return stream_.Skip(text.size());
    }
    const std::uint64_t position = stream_.position();
    const std::string_view problem = ProblemOf(error, text);
    if (damaged_count_++ == 0) {
      first_damage_ = source_.ErrorAt(position, problem);
      first_damage_position_ = position;
    }
    // If only a string or a number is bad, the event's brackets can still be trusted to show where
    // it ends. TAPE_ERROR means that the structure is broken, unless a NaN or Infinity caused it.
    const bool is_broken = error == simdjson::TAPE_ERROR && !absl::StrContains(problem, "NaN");
    if (!text.empty() && !is_broken && text[0] == '{' && text.back() == '}')
      return stream_.Skip(text.size());
    const bool is_whole = !text.empty();
    if (!stream_.SkipDamagedEvent()) {
      if (!may_end_here) is_whole ? stream_.Fail(position, problem) : stream_.FailCutOff();
    } else if (!has_open_string && !options_.skip_broken_events) {
      stream_.Fail(position, problem);
    }
  }

  const FileSource& source_;
  JsonStream stream_;
  const ReadOptions& options_;
  FileEvents& file_;
  ProfileData& data_;
  EventReader events_;
  simdjson::dom::parser parser_;
  BatchReader batches_{events_};
  const std::size_t first_counter_ = data_.counters.size();
  std::int64_t base_ns_ = 0;  // "baseTimeNanoseconds", to which the events' times are relative.
  std::optional<int> rank_;
  bool has_events_ = false;
  bool is_keyways_ = false;  // Whether keyway wrote the file.
  bool with_flops_ = false;
  std::uint64_t damaged_count_ = 0;
  std::uint64_t first_damage_position_ = 0;
  std::string first_damage_;  // The error to throw if no event at all can be read.
};

}  // namespace

std::size_t ReadTraceFile(const std::string& path, int rank, const ReadOptions& options,
                          ProfileData& data, LeftOut* left_out) {
  FileSource file(path, options);
  const std::unique_ptr<ByteSource> perfetto =
      file.TakePrefix(perfetto::kSignature) ? PerfettoAsJson(file) : nullptr;
  FileEvents events(data, left_out);
  FileReader reader(file, perfetto != nullptr ? *perfetto : file, options, events);
  reader.Read();
  return reader.Finish(path == "-" ? "standard input" : path, rank);
}

}  // namespace keyway::profiler::internal
