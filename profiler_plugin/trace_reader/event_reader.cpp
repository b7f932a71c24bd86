#include "keyway/profiler_plugin/trace_reader/event_reader.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/inputs.h"
#include "keyway/support/hash_map.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::dom::element;
using Activity = DeviceTrace::Activity::Kind;

// A time, a duration and a base can be added without overflow. 3e15 microseconds is in 2065.
constexpr double kMaxMicroseconds = 3e15;
constexpr double kLeastMicroseconds = -1e14;
// Up to here, a double keeps the nanoseconds.
constexpr double kExactMicroseconds = 0x1p43;

// A default element may not be asked for its type.
element Null() {
  static simdjson::dom::parser* const kParser = new simdjson::dom::parser;
  static const element kNull = kParser->parse(std::string("null")).value_unsafe();
  return kNull;
}

std::string_view TextOf(element value) {
  return value.is_string() ? value.get_string().value_unsafe() : std::string_view();
}

std::optional<double> NumberOf(element value) {
  double number = 0;
  if (value.get(number) == simdjson::SUCCESS || absl::SimpleAtod(TextOf(value), &number)) {
    return number;
  }
  return std::nullopt;
}

// Microseconds as nanoseconds.
std::optional<std::int64_t> TimeOf(element value, EventReader::ExactTime exact_text) {
  const std::optional<double> us = NumberOf(value);
  if (!us || !(*us > kLeastMicroseconds && *us < kMaxMicroseconds)) return std::nullopt;
  auto whole = static_cast<std::int64_t>(*us);
  double fraction = *us - static_cast<double>(whole);
  if (*us > kExactMicroseconds && !value.is_int64()) {
    const std::string_view text = value.is_string() ? TextOf(value) : exact_text();
    const std::size_t point = text.find('.');
    std::int64_t digits = 0;
    if (point != std::string_view::npos && text.find_first_of("eE") == std::string_view::npos &&
        absl::SimpleAtoi(text.substr(0, point), &digits) && std::abs(digits - whole) <= 1 &&
        absl::SimpleAtod(text.substr(point), &fraction)) {
      whole = digits;
    }
  }
  return (whole * 1000) +
         static_cast<std::int64_t>((fraction * 1000) + (fraction < 0 ? -0.5 : 0.5));
}

// What slices of a category become; nothing, for those that are neither CPU time nor device work.
std::optional<Result::Payload> PayloadFor(std::string_view category) {
  const std::string name = absl::AsciiStrToLower(category);
  if (name == "cpu_op" || name == "operator") return OperatorPayload{};
  if (name == "kernel" || name == "mtia_ccp_events") return DevicePayload{Activity::kKernel};
  if (name == "gpu_memcpy" || name == "memcpy") return DevicePayload{Activity::kCopy};
  if (name == "gpu_memset" || name == "memset") return DevicePayload{Activity::kMemset};
  if (name == "runtime" || absl::EndsWith(name, "_runtime")) return RuntimePayload{false};
  if (absl::EndsWith(name, "_driver")) return RuntimePayload{true};
  for (const std::string_view ignored :
       {"trace", "python_function", "gpu_user_annotation", "cuda_sync", "cuda_event",
        "cuda_profiler_range", "overhead"}) {
    if (name == ignored) return std::nullopt;
  }
  return ScopePayload{};
}

// The parser limits how deep this recurses.
AttributeValue ValueOf(element value) {
  if (value.is_bool()) return {value.get_bool().value_unsafe()};
  if (value.is_int64()) return {value.get_int64().value_unsafe()};
  if (value.is_uint64()) return {value.get_uint64().value_unsafe()};
  if (value.is_number()) return {value.get_double().value_unsafe()};
  if (value.is_string()) return {std::string(TextOf(value))};
  if (value.is_object()) return {AttributesOf(value.get_object().value_unsafe())};
  simdjson::dom::array array;
  if (value.get(array) != simdjson::SUCCESS) return {};
  AttributeValue::List list;
  for (const element each : array) list.push_back(ValueOf(each));
  return {std::move(list)};
}

}  // namespace

Attributes AttributesOf(simdjson::dom::object object) {
  Attributes attributes;
  for (const auto [key, value] : object) attributes.push_back({std::string(key), ValueOf(value)});
  return attributes;
}

std::optional<std::int64_t> IntegerOf(element value) {
  std::int64_t integer = 0;
  if (value.get(integer) == simdjson::SUCCESS || absl::SimpleAtoi(TextOf(value), &integer)) {
    return integer;
  }
  if (value.is_uint64()) return static_cast<std::int64_t>(value.get_uint64().value_unsafe());
  const std::optional<double> number = value.is_number() ? NumberOf(value) : std::nullopt;
  if (number && std::abs(*number) < 9e18) return static_cast<std::int64_t>(*number);
  return std::nullopt;
}

struct EventReader::Fields {
  explicit Fields(simdjson::dom::object event, element null = Null())
      : pid(null), tid(null), ts(null), dur(null), id(null), args(null) {
    for (const auto [key, value] : event) {
      if (key == "ph") phase = TextOf(value);
      if (key == "ts") ts = value;
      if (key == "id") id = value;
      if (key == "cat") category = TextOf(value);
      if (key == "pid") pid = value;
      if (key == "tid") tid = value;
      if (key == "dur") dur = value;
      if (key == "name") name = TextOf(value);
      if (key == "args") args = value;
    }
  }

  // An argument, or `otherwise` if it is not an integer.
  element IntegerArgument(std::string_view key, element otherwise) const {
    element value;
    return args[key].get(value) == simdjson::SUCCESS && value.is_int64() ? value : otherwise;
  }

  std::string_view phase;
  std::string_view category;
  std::string_view name;
  element pid, tid, ts, dur, id, args;
};

void EventReader::Read(element event, ExactTime exact_time) {
  const std::optional<Fields> fields =
      event.is_object() ? std::optional(Fields(event.get_object().value_unsafe())) : std::nullopt;
  if (!fields || fields->phase.size() != 1) {
    // Some writers end the array with an empty object, to spare themselves the last comma.
    if (!fields || event.get_object().value_unsafe().size() > 0) ++malformed_count_;
    return;
  }
  ++event_count_;
  const char phase = fields->phase[0];
  if (phase == 'M') return ReadName(*fields);
  const bool is_allocation = (phase == 'i' || phase == 'I') && fields->name == kAllocationName;
  const bool is_async = (phase == 'b' || phase == 'e') && fields->category == "user_annotation";
  if (phase != 'X' && phase != 'B' && phase != 'E' && !is_async && !is_allocation) return;

  auto known = categories_.find(fields->category);
  if (known == categories_.end()) {
    known = categories_.emplace(fields->category, PayloadFor(fields->category)).first;
  }
  const std::optional<Result::Payload>& payload = known->second;
  if (phase == 'X' && !payload) return;
  const std::optional<std::int64_t> ns = TimeOf(fields->ts, exact_time);
  const std::optional<std::int64_t> duration =
      phase == 'X' ? TimeOf(fields->dur, [] { return std::string_view(); }) : 0;
  if (!ns || !duration) {
    ++malformed_count_;
  } else if (phase == 'X' || is_allocation) {
    const Index index = Add(*fields, is_allocation ? AllocationPayload{} : *payload, *ns);
    data_.results[index].end_ns += std::max<std::int64_t>(*duration, 0);
  } else {
    const bool is_end = phase == 'E' || phase == 'e';
    const Id group = labels_.Add(absl::StrCat(
        simdjson::minify(fields->pid), " ", simdjson::minify(is_async ? fields->id : fields->tid)));
    halves_.push_back(
        {*ns, group, is_async, is_end, is_end || !payload ? kNone : Add(*fields, *payload, *ns)});
  }
}

Index EventReader::Add(const Fields& fields, const Result::Payload& payload, std::int64_t ns) {
  Result result;
  result.start_ns = result.end_ns = ns;
  result.name = data_.strings.Add(fields.name);
  result.payload = payload;
  result.track = result.As<DevicePayload>() == nullptr
                     ? TrackOf(fields.pid, fields.tid, false)
                     : TrackOf(fields.IntegerArgument("device", fields.pid),
                               fields.IntegerArgument("stream", fields.tid), true);
  if (fields.args.is_object()) ReadArguments(fields.args.get_object().value_unsafe(), result);
  data_.results.push_back(result);
  return static_cast<Index>(data_.results.size() - 1);
}

void EventReader::ReadArguments(simdjson::dom::object args, Result& result) {
  auto* const op = result.As<OperatorPayload>();
  auto* const allocation = result.As<AllocationPayload>();
  auto* const activity = result.As<DevicePayload>();
  auto* const call = result.As<RuntimePayload>();
  const bool is_owner = result.can_own();
  std::optional<std::int64_t> sequence_number;
  std::optional<std::int64_t> graph_id;
  bool is_backward = false;
  bool is_graph = false;
  bool is_host_memory = false;
  Attributes attributes;

  for (const auto field : args) {
    const std::string_view key = field.key;
    const element value = field.value;
    const auto integer = [value] { return IntegerOf(value).value_or(0); };
    if (key == "External id" || key == "external id") {
      // On device work it may name the wrong operator, so that is found through the launch.
      if (is_owner) result.correlation_id = integer();
    } else if (is_owner) {
      if (key == "Sequence number") sequence_number = IntegerOf(value);
      if (key == "Fwd thread id") is_backward = integer() != 0;
      if (key == "Graph id") graph_id = IntegerOf(value);
      if (key == "Is graph") is_graph = true;
      if (key == "finished") result.finished = simdjson::minify(value) != "false";
      if (key == "Call stack" && with_details_) {
        result.stack =
            data_.AddTextStack(std::vector<std::string_view>(absl::StrSplit(TextOf(value), ';')));
      }
      if (op == nullptr) continue;
      if (key == "Overload name") op->overload = data_.strings.Add(TextOf(value));
      if (key == "Dispatch key") op->key = data_.strings.Add(TextOf(value));
      if (key == "Flops") op->flops = integer();
      if (key == "Input Dims" && with_details_) op->inputs = ReadInputs(args, data_.inputs);
    } else if (allocation != nullptr) {
      if (key == "Bytes") allocation->bytes = integer();
      if (key == "Addr") allocation->address = integer();
      if (key == "Device Id") allocation->device = static_cast<int>(integer());
      if (key == "Device Type") is_host_memory = integer() == 0;
    } else if (key == "correlation") {
      result.correlation_id = integer();
    } else if (key == "bytes" && activity != nullptr) {
      activity->bytes = integer();
    } else if (with_details_ && key != "device" && key != "stream" && key != "Graph id" &&
               key != "memory bandwidth (GB/s)") {
      attributes.push_back({std::string(key), ValueOf(value)});
    }
  }

  if (is_host_memory) allocation->device = -1;
  if (!attributes.empty()) {
    (activity != nullptr ? activity->attributes : call->attributes) =
        data_.attributes.Add(attributes);
  }
  if (is_graph && graph_id) result.payload = GraphPayload{*graph_id};
  if (sequence_number && *sequence_number >= 0) {
    result.set_sequence(static_cast<Id>(data_.sequences.size()));
    data_.sequences.push_back({*sequence_number, is_backward});
  }
}

void EventReader::ReadName(const Fields& fields) {
  std::string_view name;
  if (fields.args["name"].get(name) != simdjson::SUCCESS) return;
  if (fields.name == "process_name" && data_.process_name.empty()) data_.process_name = name;
  // "thread 123 (worker)"
  if (fields.name != "thread_name" || absl::StartsWith(name, "stream ")) return;
  if (absl::StartsWith(name, "thread ")) {
    const std::size_t open = name.find('(');
    name = open == std::string_view::npos ? "" : absl::StripSuffix(name.substr(open + 1), ")");
  }
  data_.tracks[TrackOf(fields.pid, fields.tid, false)].name = name;
}

Index EventReader::TrackOf(element pid, element tid, bool is_device) {
  // An id that is a name gets a number that no system gives out.
  const auto number = [this](element id) {
    constexpr std::int64_t kFirstNamed = std::int64_t{1} << 30;
    const std::optional<std::int64_t> integer = IntegerOf(id);
    return integer ? *integer : kFirstNamed + labels_.Add(TextOf(id));
  };
  const std::tuple key(number(pid), number(tid), is_device);
  const auto [entry, is_new] = tracks_.try_emplace(key, data_.tracks.size());
  if (is_new) data_.tracks.push_back({std::get<0>(key), std::get<1>(key), is_device, ""});
  return entry->second;
}

void EventReader::PairHalves() {
  if (halves_.empty()) return;
  std::stable_sort(halves_.begin(), halves_.end(),
                   [](const Half& a, const Half& b) { return a.ns < b.ns; });
  std::int64_t last_ns = halves_.back().ns;
  for (Index i = first_; i < data_.results.size(); ++i) {
    last_ns = std::max(last_ns, data_.results[i].end_ns);
  }

  support::HashMap<std::pair<Id, bool>, std::vector<Index>> open_by_group;
  for (const Half& half : halves_) {
    std::vector<Index>& open = open_by_group[{half.group, half.is_async}];
    if (!half.is_end) {
      open.push_back(half.result);
      if (half.result != kNone) data_.results[half.result].is_async = half.is_async;
    } else if (open.empty()) {
      ++malformed_count_;
    } else {
      if (open.back() != kNone) data_.results[open.back()].end_ns = half.ns;
      open.pop_back();
    }
  }
  for (const auto& [group, open] : open_by_group) {
    for (const Index index : open) {
      if (index == kNone) continue;
      data_.results[index].end_ns = last_ns;
      data_.results[index].finished = false;
    }
  }
}

void EventReader::Finish(std::int64_t base_ns) {
  PairHalves();
  for (Index i = first_; i < data_.results.size() && base_ns != 0; ++i) {
    data_.results[i].start_ns += base_ns;
    data_.results[i].end_ns += base_ns;
  }
  Link(data_, first_, true);
  LinkSequences(data_, first_);
}

}  // namespace keyway::profiler::internal
