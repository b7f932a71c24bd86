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

// Feeds JSON text to an EventReader. Parsing and reading take about as long as each other, so a
// second thread reads one batch of events while the caller parses the next.
class BatchReader {
 public:
  explicit BatchReader(EventReader& events);

  // Starts to read an array of events. Returns false, and reads nothing, if it does not parse.
  bool Start(std::string_view array);

  // Waits for the batch that is being read, and throws what that threw. Until then the caller must
  // use neither the EventReader nor what that writes to.
  void Wait();

  // Reads one event that has been parsed from `text`, which is followed by simdjson's padding.
  void ReadOne(simdjson::dom::element event, std::string_view text);

 private:
  struct Batch {
    std::string text;  // With simdjson's padding in its capacity.
    simdjson::dom::parser parser;
  };

  void Read(simdjson::dom::array events, std::string_view text);

  EventReader& events_;
  // Only simdjson's other interface can give a number's own text.
  simdjson::ondemand::parser raw_parser_;
  std::array<Batch, 2> batches_;
  int free_batch_ = 0;
  std::future<void> reading_;  // Last, since its destructor waits for the thread.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_BATCH_READER_H_
