// Reads a JSON trace's top-level structure, and recovers from damaged events. EventReader
// interprets each event.

#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/trace_reader/batch_reader.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/json_stream.h"
#include "keyway/profiler_plugin/trace_reader/rocprof_reader.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::element;

class JsonReader {
 public:
  explicit JsonReader(FileReader& reader)
      : reader_(reader), events_(reader.events), stream_(reader.source) {
    if (parser_.allocate(0, kMaxJsonDepth) != SUCCESS) throw std::bad_alloc();
    reader.Reserve(64);
  }

  void Read() {
    if (stream_.Peek() == '{') {
      stream_.ForEachMember([this](std::string_view key) { ReadMember(key); });
    } else if (stream_.Take('[')) {
      has_events_ = true;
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
    if (damaged_count_ > 0) {
      reader_.damage = absl::StrCat("Skipped as damaged: ", damaged_count_,
                                    " event(s), the first at byte ", first_damage_position_, ".");
    }
  }

 private:
  [[noreturn]] void FailNotATrace(std::string_view reason) const {
    stream_.Fail(
        stream_.position(),
        absl::StrCat(
            "this is not a trace: ", reason,
            ". Give a Kineto or Chrome trace in JSON, or a Perfetto trace that keyway wrote"));
  }

  void ReadMember(std::string_view key) {
    if (key != "traceEvents" && key != kRocprofKey) return ReadMetadata(key);
    has_events_ = true;
    if (key == kRocprofKey) return ReadRocprof(stream_, reader_);
    stream_.Expect('[', "an array of events");
    ReadEvents(false);
  }

  void ReadMetadata(std::string_view key) {
    const bool is_text = stream_.Peek() == '"';
    element value;
    if (!is_text) {
      value = stream_.ParseValue();
    } else if (const std::string_view text = stream_.TakeValue();
               Parse(parser_, text, value) != SUCCESS) {
      // PyTorch has been known to write Windows paths here without escaping the backslashes. No
      // figure depends on a top-level string, so an invalid one is skipped.
      return reader_.file.LeaveOut(absl::StrCat("the damaged value of '", key, "'"));
    }
    reader_.ReadMetadata(key, value);
  }

  // Reads the array of events, whose '[' has been consumed. `is_bare` means that the array is the
  // whole file, and not the "traceEvents" of an object.
  //
  // Events are parsed a window at a time where possible. If a window does not parse, because the
  // array ends in it or it has an error, its events are read one at a time, which also locates the
  // error.
  void ReadEvents(bool is_bare) {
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
    const simdjson::error_code error = Parse(parser_, text, event);
    if (error == SUCCESS) {
      batches_.ReadOne(event, text);
      return stream_.Skip(text.size());
    }
    if (error == simdjson::STRING_ERROR) {
      // PyTorch on Windows has written the paths in stacks without escaping their backslashes.
      std::string escaped = absl::StrReplaceAll(text, {{R"(\")", R"(\")"}, {R"(\)", R"(\\)"}});
      escaped.reserve(escaped.size() + simdjson::SIMDJSON_PADDING);
      if (Parse(parser_, escaped, event) == SUCCESS) {
        batches_.ReadOne(event, escaped);
        return stream_.Skip(text.size());
      }
    }
    const std::uint64_t position = stream_.position();
    const std::string_view problem = ProblemOf(error, text);
    if (damaged_count_++ == 0) {
      first_damage_ = reader_.source.ErrorAt(position, problem);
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
    } else if (!has_open_string && !reader_.source.options().skip_broken_events) {
      stream_.Fail(position, problem);
    }
  }

  FileReader& reader_;
  EventReader& events_;
  JsonStream stream_;
  simdjson::dom::parser parser_;
  BatchReader batches_{events_};
  bool has_events_ = false;
  std::uint64_t damaged_count_ = 0;
  std::uint64_t first_damage_position_ = 0;
  std::string first_damage_;  // The error to throw if no event at all can be read.
};

}  // namespace

void ReadJson(FileReader& reader) { JsonReader(reader).Read(); }

}  // namespace keyway::profiler::internal
