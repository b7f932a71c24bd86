#include "keyway/profiler_plugin/trace_reader/batch_reader.h"

#include <cstddef>
#include <future>
#include <new>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

auto Iterate(simdjson::ondemand::parser& parser, std::string_view text) {
  return parser.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING);
}

// The text of the event's "ts" as it appears in the file, or "" if there is none.
template <class Value>
std::string_view RawTime(Value&& event) {
  std::string_view token;
  return event["ts"].raw_json_token().get(token) == simdjson::SUCCESS ? token : "";
}

}  // namespace

simdjson::error_code Parse(simdjson::dom::parser& parser, std::string_view text,
                           simdjson::dom::element& value) {
  const simdjson::error_code error = parser.parse(text.data(), text.size(), false).get(value);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  return error;
}

BatchReader::BatchReader(EventReader& events) : events_(events) {
  for (Batch& batch : batches_) {
    if (batch.parser.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) throw std::bad_alloc();
  }
}

bool BatchReader::Start(std::string_view array) {
  Batch& batch = batches_[free_batch_];
  batch.text.reserve(array.size() + simdjson::SIMDJSON_PADDING);
  batch.text = array;
  simdjson::dom::element array_value;
  simdjson::dom::array events;
  if (Parse(batch.parser, batch.text, array_value) != simdjson::SUCCESS ||
      array_value.get(events) != simdjson::SUCCESS)
    return false;
  Wait();
  reading_ = std::async([this, events, &batch] { Read(events, batch.text); });
  free_batch_ = 1 - free_batch_;
  return true;
}

void BatchReader::Wait() {
  if (reading_.valid()) reading_.get();
}

void BatchReader::ReadOne(simdjson::dom::element event, std::string_view text) {
  Wait();
  events_.Read(event, [&] { return RawTime(Iterate(raw_parser_, text)); });
}

void BatchReader::Read(simdjson::dom::array events, std::string_view text) {
  // Filled by a second pass over the text, and only if some event needs its exact time.
  std::vector<std::string_view> raw_times;
  std::size_t index = 0;
  for (const simdjson::dom::element event : events) {
    events_.Read(event, [&] {
      if (raw_times.empty()) {
        auto document = Iterate(raw_parser_, text);
        for (auto each : document) raw_times.push_back(RawTime(each));
      }
      return raw_times.at(index);
    });
    ++index;
  }
}

}  // namespace keyway::profiler::internal
