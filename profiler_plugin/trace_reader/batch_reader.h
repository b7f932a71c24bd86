// Parses batches of trace events with simdjson, and passes them to an EventReader.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_BATCH_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_BATCH_READER_H_

#include <array>
#include <future>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// How deep a value in a trace may be nested.
inline constexpr int kMaxJsonDepth = 128;

// Parses text that is followed by simdjson's padding. Running out of memory is no fault of the
// text, and throws std::bad_alloc.
simdjson::error_code Parse(simdjson::dom::parser& parser, std::string_view text,
                           simdjson::dom::element& value);

// Feeds JSON text to an EventReader. Parsing and reading take about as long as each other, so a
// second thread reads one batch of events while the caller parses the next.
class BatchReader {
 public:
  explicit BatchReader(EventReader& events);

  // Parses a JSON array of events, and starts to read them on the second thread. Returns false, and
  // reads nothing, if the array does not parse.
  bool Start(std::string_view array);

  // Waits for the batch that is being read, and rethrows any exception from reading it. Between
  // Start and Wait, the caller must not use the EventReader or the data that it writes to.
  void Wait();

  // Reads one event on the calling thread. `event` was parsed from `text`, which must be followed
  // by simdjson's padding.
  void ReadOne(simdjson::dom::element event, std::string_view text);

 private:
  struct Batch {
    std::string text;  // With simdjson's padding in its capacity.
    simdjson::dom::parser parser;
  };

  void Read(simdjson::dom::array events, std::string_view text);

  EventReader& events_;
  // Finds the original text of a "ts" (see ExactTime), which simdjson's DOM interface does not
  // keep.
  simdjson::ondemand::parser raw_parser_;
  std::array<Batch, 2> batches_;  // One is parsed while the other is read.
  int free_batch_ = 0;
  // Declared last, so that it is destroyed first: its destructor waits for the second thread, which
  // uses the other members.
  std::future<void> reading_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_BATCH_READER_H_
