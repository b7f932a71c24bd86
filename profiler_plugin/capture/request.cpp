#include "keyway/profiler_plugin/capture/request.h"

#include <csignal>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

// Parses a size such as "4096", "64k", "1m" or "2g". Returns zero if `text` is not a size.
std::size_t ParseBytes(std::string_view text) {
  const std::size_t suffix = text.empty() ? text.npos : std::string_view("kmg").find(text.back());
  if (suffix != text.npos) text.remove_suffix(1);
  unsigned number = 0;
  return absl::SimpleAtoi(text, &number) ? std::size_t{number} << (10 * (suffix + 1)) : 0;
}

// Parses a number above zero and up to `most`, which `unit` may follow.
bool ParseNumber(std::string_view text, std::string_view unit, double most, double& number) {
  return absl::SimpleAtod(absl::StripSuffix(text, unit), &number) && number > 0 && number <= most;
}

// Applies one item to `request`. Returns false if the item is not valid.
bool ParseItem(std::string_view item, Request& request) {
  const std::string lower = absl::AsciiStrToLower(item);
  std::string_view word = lower;
  Options& options = request.options;
  const std::pair<std::string_view, bool*> switches[] = {
      {"explain", &request.explain},
      {"attach", &request.attach},
      {"table", &request.table},
      {"shapes", &options.record_shapes},
      {"flops", &options.with_flops},
      {"memory", &options.profile_memory},
      {"stack", &options.with_stack},
      {"crash", &request.crash},
      {"stats", &request.stats},
      {"stream", &request.stream},
      {"teardown", &options.device_options.tear_down}};
  for (const auto& [name, value] : switches) {
    if (word == name) return *value = true;
  }
  // Only file= or an item without '=' can be a path. All other items with '=' are reserved for
  // options, so that adding an option never changes what an existing value means.
  const bool is_named = absl::StartsWith(word, "file=");
  if (is_named || (!absl::StrContains(word, '=') && word.find_first_of("./") != word.npos)) {
    if (is_named) item.remove_prefix(word.find('=') + 1);
    std::string& file = absl::EndsWith(word, ".html") ? request.page : request.path;
    return !item.empty() && std::exchange(file, item).empty();
  }
  if (absl::ConsumePrefix(&word, "json="))
    return !word.empty() && std::exchange(request.json, item.substr(5)).empty();
  if (absl::ConsumePrefix(&word, "metrics=")) {
    return !word.empty() && std::exchange(request.metrics, item.substr(item.find('=') + 1)).empty();
  }
  if (absl::ConsumePrefix(&word, "every="))
    return ParseNumber(word, "s", 1e9, request.every_seconds);
  if (absl::ConsumePrefix(&word, "stall="))
    return ParseNumber(word, "s", 1e9, request.stall_seconds);
  if (absl::ConsumePrefix(&word, "sample="))
    return ParseNumber(word, "%", 100, request.sample_percent) && request.sample_percent >= 0.01;
  if (absl::ConsumePrefix(&word, "names=")) {
    request.metric_options.names = absl::StrSplit(item.substr(6), '|', absl::SkipEmpty());
    return !request.metric_options.names.empty();
  }
  if (absl::ConsumePrefix(&word, "buckets=")) {
    for (const std::string_view bound : absl::StrSplit(word, '|')) {
      if (!ParseNumber(bound, "s", 1e9, request.metric_options.bucket_seconds.emplace_back()))
        return false;
    }
    return true;
  }
  if (word == "nowait") return !(options.device_options.wait_at_stop = false);
  if (absl::ConsumePrefix(&word, "device=")) return !(options.device = word).empty();
  if (word == "ring" || absl::ConsumePrefix(&word, "ring=")) {
    options.ring_bytes = word == "ring" ? kDefaultRing : ParseBytes(word);
    return options.ring_bytes != 0;
  }
  if (absl::ConsumePrefix(&word, "stream="))
    return request.stream = (options.stream_max_bytes = ParseBytes(word)) != 0;
  if (absl::ConsumePrefix(&word, "max=")) return (options.max_bytes = ParseBytes(word)) != 0;
  if (!absl::ConsumePrefix(&word, "signal=")) return false;
  absl::ConsumePrefix(&word, "sig");
  request.signal = word == "usr1" ? SIGUSR1 : SIGUSR2;
  return word == "usr1" || word == "usr2";
}

}  // namespace

bool NeedsEvents(const Options& options) {
  return options.record_shapes || options.with_flops || options.profile_memory ||
         options.with_stack || !options.device.empty() || options.ring_bytes != 0;
}

Request ParseRequest(std::string_view text) {
  Request request;
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!ParseItem(absl::StripAsciiWhitespace(item), request)) {
      throw Error(absl::StrCat("cannot make sense of '", support::Printable(item), "'."));
    }
  }
  if (request.path.empty() && request.signal != 0) throw Error("signal= needs a file to write.");
  const MetricOptions& metrics = request.metric_options;
  if (request.metrics.empty() &&
      (request.every_seconds != 0 || !metrics.names.empty() || !metrics.bucket_seconds.empty()))
    throw Error("every=, names= and buckets= need metrics=FILE.");
  FormatPrometheus({}, {}, metrics);  // It throws if they make no sense.
  if (request.every_seconds == 0) request.every_seconds = 10;
  if (request.stream) {
    if (!absl::EndsWithIgnoreCase(request.path, ".pftrace"))
      throw Error("stream needs a FILE.pftrace.");
    if (request.signal != 0 || request.options.ring_bytes != 0)
      throw Error("a stream has no ring and no snapshots.");
    request.options.stream_to = request.path;
    // A stream keeps no events to make a table from.
    request.stats |= std::exchange(request.table, false);
  }
  const bool has_session = request.table || !request.path.empty() || request.crash;
  request.explain |= !request.json.empty() || !request.page.empty();
  const bool has_memory = request.options.profile_memory;
  request.explain |= has_memory && !has_session && request.metrics.empty();
  if (request.sample_percent > 0) {
    if (request.explain || has_memory || request.stall_seconds > 0 ||
        (request.table && NeedsEvents(request.options)))
      throw Error(
          "sample= is for stats and metrics=. An explanation, memory, stall= and a table of events "
          "need all the time.");
    request.stats |= !request.table && request.metrics.empty();
  }
  request.attach |= request.explain || request.stall_seconds > 0;
  if (!has_session && !request.stats && request.metrics.empty() && !request.attach)
    throw Error("it names no output.");
  Options rest = request.options;
  rest.profile_memory = false;
  if (request.explain) rest.device.clear();
  if (!has_session && (NeedsEvents(rest) || rest.max_bytes != Options().max_bytes))
    throw Error("statistics and the explanation keep no events. For more, add a table or a file.");
  const DeviceOptions device = request.options.device_options;
  if (!device.wait_at_stop && request.options.device.empty() && !request.explain)
    throw Error("nowait needs device=cuda.");
  // An explanation stops tracing in the middle of the run, when a teardown is not safe.
  if (device.tear_down &&
      (request.options.device.empty() || (!request.table && request.path.empty())))
    throw Error("teardown needs device=cuda, and a table or a file.");
  return request;
}

}  // namespace keyway::profiler::internal
