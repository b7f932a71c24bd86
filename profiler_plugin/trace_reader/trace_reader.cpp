#include "keyway/profiler_plugin/trace_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/json_stream.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"
#include "simdjson.h"

namespace keyway::profiler {
namespace internal {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::element;

constexpr std::size_t kMaxDepth = 128;
constexpr std::size_t kMaxEvents = 2'000'000'000;
constexpr std::int64_t kMaxBaseNs = 3'000'000'000'000'000'000;

// Reads the outer structure of one file, and hands the events on.
class FileReader {
 public:
  FileReader(const std::string& path, const ReadOptions& options, ProfileData& data)
      : path_(path), stream_(path, options), data_(data), events_(data, options.with_details) {
    if (parser_.allocate(0, kMaxDepth) != SUCCESS) throw std::bad_alloc();
    // Room that is never used takes no memory, while growing would hold two copies for a moment.
    constexpr std::size_t kSmallEventBytes = 64;
    if (data.results.empty()) {
      data.results.reserve(std::min<std::size_t>(stream_.file_size() / kSmallEventBytes, 1 << 25));
    }
  }

  void Read() {
    if (stream_.Take('{')) {
      ReadObject();
    } else if (stream_.Take('[')) {
      ReadEvents();
    } else {
      FailForeign(stream_.Peek() < 0 ? "it is empty" : "it does not start with '{' or '['");
    }
    if (stream_.Peek() >= 0) stream_.Fail(stream_.position(), "there is more after the JSON's end");
    if (!has_events_) FailForeign("it has no \"traceEvents\"");
    if (events_.event_count() == 0 && events_.malformed_count() > 0) {
      FailForeign("none of its elements has a \"ph\"");
    }
    events_.Finish(base_ns_);
    if (events_.malformed_count() == 0) return;
    data_.warnings.push_back(absl::StrCat("Skipped in ", path_,
                                          " for lack of a phase, a time or a ",
                                          "beginning: ", events_.malformed_count(), " event(s)."));
  }

 private:
  [[noreturn]] void FailForeign(std::string_view reason) const {
    stream_.Fail(stream_.position(), absl::StrCat("this is not a trace: ", reason,
                                                  ". Give a Kineto or Chrome trace in JSON"));
  }

  element ParseNextValue(std::string_view* text = nullptr) {
    const std::string_view value = stream_.TakeValue();
    if (text != nullptr) *text = value;
    element parsed;
    const simdjson::error_code error = parser_.parse(value.data(), value.size(), false).get(parsed);
    if (error == SUCCESS) return parsed;
    std::string_view problem = "the value that starts here is not valid JSON";
    if (absl::StrContains(value, "NaN") || absl::StrContains(value, "Infinity")) {
      problem = "the value that starts here is not valid JSON, which has no NaN or Infinity";
    }
    if (error == simdjson::DEPTH_ERROR) {
      problem = "this value is nested past the limit of 128 levels";
    }
    if (error == simdjson::UTF8_ERROR) {
      problem = "the value that starts here is not UTF-8. Save it as that";
    }
    stream_.Fail(stream_.position() - value.size(), problem);
  }

  void ReadObject() {
    if (stream_.Take('}')) return;
    do {
      if (stream_.Peek() != '"') stream_.Expect('"', "a key");
      const std::string key(ParseNextValue().get_string().value_unsafe());
      stream_.Expect(':', "':'");
      if (key != "traceEvents") {
        ReadMetadata(key, ParseNextValue());
        continue;
      }
      stream_.Expect('[', "an array of events");
      ReadEvents();
    } while (stream_.Take(','));
    stream_.Expect('}', "',' or '}'");
  }

  void ReadMetadata(std::string_view key, element value) {
    simdjson::dom::array list;
    if (key == "baseTimeNanoseconds") {
      base_ns_ = std::clamp<std::int64_t>(IntegerOf(value).value_or(0), 0, kMaxBaseNs);
    } else if (key == "deviceProperties" && data_.device_properties.empty() &&
               value.get(list) == SUCCESS) {
      for (const element device : list) {
        if (!device.is_object()) continue;
        data_.device_properties.push_back(AttributesOf(device.get_object().value_unsafe()));
      }
    } else if (key == "keyway") {
      std::uint64_t dropped = 0;
      std::string_view text;
      if (value["droppedEvents"].get(dropped) == SUCCESS) data_.dropped_events += dropped;
      if (value["device"].get(text) == SUCCESS && !text.empty()) data_.device_name = text;
      if (value["warnings"].get(list) != SUCCESS) return;
      for (const element warning : list) {
        if (warning.get(text) == SUCCESS) data_.warnings.emplace_back(text);
      }
    }
  }

  // Whole windows at a time where it can, and one event at a time to the end of a window that does
  // not parse: the last, or one with an error, whose position that finds.
  void ReadEvents() {
    has_events_ = true;
    if (stream_.Take(']')) return;
    std::uint64_t window_end = 0;
    bool in_bulk = true;
    do {
      if (data_.results.size() > kMaxEvents) {
        stream_.Fail(stream_.position(),
                     "there are more than 2,000,000,000 events, which is the limit");
      }
      if (in_bulk || stream_.position() >= window_end) {
        in_bulk =
            stream_.TryTakeElements([this](auto text) { return ReadBatch(text); }, window_end);
        if (in_bulk) continue;
      }
      std::string_view text;
      const element event = ParseNextValue(&text);
      events_.Read(event, [&] { return RawTime(Iterate(text)); });
    } while (stream_.Take(','));
    stream_.Expect(']', "',' or ']' after an event");
  }

  bool ReadBatch(std::string_view text) {
    simdjson::dom::array batch;
    if (parser_.parse(text.data(), text.size(), false).get(batch) != SUCCESS) return false;
    std::vector<std::string_view> raw_times;
    std::size_t index = 0;
    for (const element event : batch) {
      events_.Read(event, [&] {
        if (raw_times.empty()) {
          auto document = Iterate(text);
          for (auto each : document) raw_times.push_back(RawTime(each));
        }
        return raw_times.at(index);
      });
      ++index;
    }
    return true;
  }

  // Only simdjson's other interface can give a number's own text.
  simdjson::simdjson_result<simdjson::ondemand::document> Iterate(std::string_view text) {
    return raw_parser_.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING);
  }
  template <class Value>
  static std::string_view RawTime(Value&& event) {
    std::string_view token;
    return event["ts"].raw_json_token().get(token) == SUCCESS ? token : "";
  }

  const std::string& path_;
  JsonStream stream_;
  ProfileData& data_;
  EventReader events_;
  simdjson::dom::parser parser_;
  simdjson::ondemand::parser raw_parser_;
  std::int64_t base_ns_ = 0;
  bool has_events_ = false;
};

std::vector<std::string> FilesOf(const std::string& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    const bool is_trace =
        absl::EndsWithIgnoreCase(name, ".json") || absl::EndsWithIgnoreCase(name, ".gz");
    if (is_trace && name[0] != '.' && !entry.is_directory(error)) files.push_back(entry.path());
  }
  if (files.empty()) {
    throw Error(absl::StrCat("keyway: the folder '", support::Printable(path),
                             "' has no readable .json or .gz file."));
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace
}  // namespace internal

Profile ReadChromeTraces(const std::vector<std::string>& paths, const ReadOptions& options) {
  auto data = std::make_unique<internal::ProfileData>();
  for (const std::string& path : paths) {
    for (const std::string& file : internal::FilesOf(path)) {
      internal::FileReader(file, options, *data).Read();
    }
  }
  return internal::ProfileData::Finish(std::move(data));
}

bool TryReadChromeTraces(const std::vector<std::string>& paths, Profile* profile,
                         std::string* error, const ReadOptions& options) noexcept {
  return support::Try(error, [&] { *profile = ReadChromeTraces(paths, options); });
}

}  // namespace keyway::profiler
