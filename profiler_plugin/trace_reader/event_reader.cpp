#include "keyway/profiler_plugin/trace_reader/event_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/device_work.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/inputs.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/lanes.h"
#include "keyway/profiler_plugin/trace_reader/producers.h"
#include "keyway/support/hash_map.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

using simdjson::SUCCESS;
using simdjson::dom::element;

// The commonly used members of one event, gathered in a single pass over its JSON object.
struct EventReader::Fields {
  [[gnu::flatten]] explicit Fields(simdjson::dom::object whole, element null = Null())
      : event(whole), pid(null), tid(null), ts(null), dur(null), args(null) {
    for (const auto [key, value] : event) {
      if (key == "ph") {
        phase = TextOf(value);
      } else if (key == "ts") {
        ts = value;
      } else if (key == "cat") {
        category = TextOf(value);
      } else if (key == "pid") {
        pid = value;
      } else if (key == "tid") {
        tid = value;
      } else if (key == "dur") {
        dur = value;
      } else if (key == "name") {
        name = TextOf(value);
      } else if (key == "args") {
        args = value;
      } else if (key == "thread") {
        thread = value;
      }
    }
  }

  // An argument, if it is an integer.
  std::optional<std::int64_t> IntegerArgument(std::string_view key) const {
    std::int64_t value = 0;
    return args[key].get(value) == SUCCESS ? std::optional(value) : std::nullopt;
  }

  // The member at a JSON pointer such as "/id2/global", as JSON text, or "" if it is absent.
  std::string Member(std::string_view pointer) const {
    element value;
    return event.at_pointer(pointer).get(value) == SUCCESS ? simdjson::minify(value) : "";
  }

  // A key that is equal for the beginning and the end of one slice.
  std::string GroupOfHalves(bool is_async) const {
    if (!is_async) return absl::StrCat(simdjson::minify(pid), " ", simdjson::minify(tid));
    const std::string global = Member("/id2/global");
    return absl::StrCat("async ", Member("/scope"), " ",
                        global.empty() ? simdjson::minify(pid) : global, " ", Member("/id2/local"),
                        Member("/id"), " ", category);
  }

  simdjson::dom::object event;
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  element pid, tid, ts, dur, args;
  // keyway's writer moves a slice that does not nest to an extra lane, with a made-up "tid". This
  // member then holds the real thread id.
  std::optional<element> thread;
};

void EventReader::Read(element event, ExactTime exact_time) {
  simdjson::dom::object object;
  if (event.get(object) != SUCCESS) return static_cast<void>(++malformed_count_);
  const Fields fields(object);
  if (fields.phase.size() != 1) {
    // Some writers end the array with an empty object, to spare themselves the last comma.
    if (object.size() > 0) ++malformed_count_;
    return;
  }
  ++event_count_;
  const char phase = fields.phase[0];
  const bool is_allocation = (phase == 'i' || phase == 'I') &&
                             (fields.name == kAllocationName || fields.name == kFailureName);
  if (is_allocation || absl::StrContains("XBEbe", phase))
    return ReadSlice(fields, is_allocation ? 'i' : phase, exact_time);
  if (phase == 'M') return ReadMetadata(fields);
  if (phase == 'C' && fields.category == kCounterCategory) return ReadCounter(fields, exact_time);
  const bool is_flow = absl::StrContains("stf", phase);
  const bool is_to_backward = fields.category == "fwdbwd" && !file_.is_keyways;
  if (is_flow && (is_to_backward || IsLaunchFlow(fields.category))) {
    const Index track = file_.lanes.ThreadOf(file_.lanes.ProcessOf(fields.pid), fields.tid);
    (is_to_backward ? backward_flows_ : file_.flow_ends)
        .push_back({groups_.Add(fields.Member("/id")), data_.strings.Add(fields.name), track,
                    TimeOf(fields.ts, exact_time).value_or(0), phase == 's'});
  } else if (file_.left_out != nullptr && fields.category != "ac2g" &&
             fields.category != "fwdbwd" && fields.category != kHandOverCategory) {
    // Flows of those three categories are not reported as left out, because an export draws them
    // again from the links between Results.
    const char* const kind = phase == 'C'                   ? "counters"
                             : phase == 'i' || phase == 'I' ? "instants"
                                                            : "other events";
    file_.LeaveOut(is_flow ? absl::StrCat("flows of the category '", fields.category, "'") : kind);
  }
}

const Category& EventReader::CategoryOf(std::string_view name) {
  auto known = categories_.find(name);
  if (known != categories_.end()) return known->second;
  const Category& category = categories_.emplace(name, CategoryNamed(name)).first->second;
  file_.has_kineto_categories |=
      category.kind != Category::Kind::kUnknown && category.kind != Category::Kind::kLeftOut;
  if (data_.device_name.empty()) data_.device_name = category.device;
  return category;
}

void EventReader::ReadSlice(const Fields& fields, char phase, ExactTime exact_time) {
  static const Category* const kAllocation =
      new Category{Category::Kind::kEvent, AllocationPayload{}};
  const Category& category = phase == 'i' ? *kAllocation : CategoryOf(fields.category);
  const bool is_async = phase == 'b' || phase == 'e';
  const bool is_end = phase == 'E' || phase == 'e';
  const bool is_left_out = category.kind == Category::Kind::kLeftOut ||
                           (is_async && std::holds_alternative<DevicePayload>(category.payload));
  if (file_.left_out != nullptr && !is_end &&
      (is_left_out || (category.kind == Category::Kind::kUnknown && !fields.category.empty()))) {
    file_.LeaveOut(absl::StrCat(is_left_out ? "slices of the category '" : "the category '",
                                fields.category, "'"));
  }
  if (file_.left_out != nullptr)
    NoteUnusedParts(fields, is_end || category.kind == Category::Kind::kPythonFrame);
  if (is_left_out && !is_end) ++file_.left_out_slices;
  if (phase == 'X' && is_left_out) return;

  const std::optional<std::int64_t> ns = TimeOf(fields.ts, exact_time);
  const std::optional<std::int64_t> duration =
      phase == 'X' ? TimeOf(fields.dur, [] { return std::string_view(); }) : 0;
  if (!ns || !duration) return static_cast<void>(++malformed_count_);
  const Index index = is_end || is_left_out ? kNone : Add(fields, category, *ns);
  if (index != kNone) {
    data_.results[index].end_ns += std::max<std::int64_t>(*duration, 0);
    data_.results[index].is_async = is_async;
  }
  if (phase == 'X' || phase == 'i') return;
  halves_.push_back({*ns, groups_.Add(fields.GroupOfHalves(is_async)),
                     is_async && is_end ? data_.strings.Add(fields.name) : 0, is_end, index});
}

void EventReader::NoteUnusedParts(const Fields& fields, bool has_unused_arguments) const {
  constexpr std::string_view kUsed[] = {"ph",  "cat",  "name", "pid", "tid",   "thread", "ts",
                                        "dur", "args", "id",   "id2", "scope", "s"};
  for (const auto [key, value] : fields.event) {
    if (std::count(std::begin(kUsed), std::end(kUsed), key) == 0)
      file_.LeaveOut(absl::StrCat("the member '", key, "'"));
  }
  if (has_unused_arguments && fields.args.is_object() &&
      fields.args.get_object().value_unsafe().size() > 0) {
    file_.LeaveOut("the arguments of Python frames and of slices' ends");
  }
}

void EventReader::FailTooMany() {
  throw Error("keyway: there are more than 2,000,000,000 events, which is the limit.");
}

void EventReader::SetSequence(std::int64_t number, bool is_backward, Result& result) {
  if (number < 0) return;
  result.set_sequence(static_cast<Id>(data_.sequences.size()));
  data_.sequences.push_back({number, is_backward});
}

void EventReader::SetParentId(std::uint64_t id, Result& result) {
  if (id == 0 || result.is_adopted) return;
  data_.adoptions.push_back({data_.IndexOf(result), kNone, id});
  result.is_adopted = true;
}

void EventReader::ClearEvents() {
  data_.ClearEvents();
  file_.foreign.clear();
  file_.any_work.clear();
  file_.flow_ends.clear();
  formulas_.clear();
  halves_.clear();
  owner_ids_.clear();
  callers_ids_.clear();
  backward_flows_.clear();
  forward_threads_.clear();
}

Index EventReader::Add(const Fields& fields, const Category& category, std::int64_t ns) {
  const auto index = static_cast<Index>(data_.results.size());
  Result& result = Append({});
  result.start_ns = result.end_ns = ns;
  result.is_python_frame = category.kind == Category::Kind::kPythonFrame;
  result.name =
      data_.strings.Add(result.is_python_frame ? WithBackslashes(fields.name) : fields.name);
  std::visit([&result](auto payload) { result.Set(payload); }, category.payload);
  const Lanes::Process& process = file_.lanes.ProcessOf(fields.pid);
  const element tid = fields.thread.value_or(fields.tid);
  if (result.As<DevicePayload>() == nullptr) {
    result.track = file_.lanes.ThreadOf(process, tid);
  } else {
    const std::optional<std::int64_t> stream = fields.IntegerArgument("stream");
    result.track =
        file_.lanes.Stream(process.rank, fields.IntegerArgument("device").value_or(process.pid),
                           stream ? *stream : file_.lanes.NumberOfId(tid));
  }
  if (category.kind == Category::Kind::kUnknown) {
    const bool names_a_stream =
        fields.IntegerArgument("stream") && fields.IntegerArgument("correlation");
    element id = Null();
    if (fields.args[fields.IntegerArgument("correlation") ? "correlation" : "correlation_id"].get(
            id) != SUCCESS)
      id = Null();
    Attributes telling;
    for (const std::string_view key : kTellingArguments) {
      if (element value; fields.args[key].get(value) == SUCCESS)
        telling.push_back({std::string(key), ValueOf(value)});
    }
    file_.foreign.push_back({index, static_cast<std::uint64_t>(IntegerOf(id).value_or(0)),
                             names_a_stream, telling.empty() ? 0 : data_.attributes.Add(telling)});
  }
  if (category.is_any_work) file_.any_work.push_back(index);
  if (fields.args.is_object() && !result.is_python_frame)
    ReadArguments(fields.args.get_object().value_unsafe(), result);
  return index;
}

void EventReader::ReadArguments(simdjson::dom::object args, Result& result) {
  if (result.kind() == EventKind::kAllocation) return ReadAllocation(args, result);
  auto* const activity = result.As<DevicePayload>();
  Attributes attributes;
  Dispatch dispatch;
  for (const auto field : args) {
    const std::string_view key = field.key;
    const auto integer = [&field] { return IntegerOf(field.value).value_or(0); };
    bool is_used = true;
    if (key == "External id" || key == "external id") {
      // Older traces give device work the id of the wrong operator. So the id is ignored there, and
      // the operator is found through the launch.
      if (result.can_own()) result.correlation_id = integer();
      if (result.kind() == EventKind::kRuntimeCall)
        callers_ids_.emplace_back(data_.IndexOf(result), integer());
    } else if (key == "finished") {
      result.finished = simdjson::minify(field.value) != "false";
    } else if (result.can_own() && result.As<OperatorPayload>() == nullptr &&
               absl::StartsWith(key, kScopeArgumentPrefix) &&
               (field.value.is_number() || field.value.is_string() || field.value.is_null())) {
      if (with_details_) {
        data_.arguments.Add(data_.strings.Add(key.substr(kScopeArgumentPrefix.size())),
                            ArgumentOf(field.value, data_.strings), result);
      }
    } else if (result.can_own()) {
      is_used = ReadOwnersArgument(args, key, field.value, result, dispatch);
    } else if (key == "correlation") {
      result.correlation_id = integer();
    } else if (key == "bytes" && activity != nullptr) {
      activity->bytes = integer();
    } else if (key == "Owner id" && activity != nullptr) {
      SetOwnerId(integer(), result);
    } else if (with_details_ ? key != "device" && key != "stream" && key != "Graph id" &&
                                   key != "memory bandwidth (GB/s)"
                             : absl::c_linear_search(kTellingArguments, key)) {
      attributes.push_back({std::string(key), ValueOf(field.value)});
    }
    if (!is_used && file_.left_out != nullptr)
      file_.LeaveOut(absl::StrCat("the argument '", key, "'"));
  }
  if ((dispatch.overload | dispatch.key | dispatch.backend | dispatch.fell_back_from) != 0)
    result.As<OperatorPayload>()->dispatch = data_.dispatches.Add(dispatch);
  if (attributes.empty()) return;
  (activity != nullptr ? activity->attributes : result.As<RuntimePayload>()->attributes) =
      data_.attributes.Add(attributes);
}

bool EventReader::ReadOwnersArgument(simdjson::dom::object args, std::string_view key,
                                     element value, Result& result, Dispatch& dispatch) {
  const auto integer_at = [args](std::string_view other) {
    element found;
    return args[other].get(found) == SUCCESS ? IntegerOf(found) : std::nullopt;
  };
  auto* const op = result.As<OperatorPayload>();
  if (key == "Sequence number") {
    const std::int64_t thread = integer_at("Fwd thread id").value_or(0);
    SetSequence(IntegerOf(value).value_or(-1), thread != 0, result);
    if (thread != 0 && !file_.is_keyways)
      forward_threads_.emplace_back(data_.IndexOf(result), thread);
  } else if (key == "Is graph") {
    if (const std::optional<std::int64_t> id = integer_at("Graph id"); id && op == nullptr)
      result.Set(GraphPayload{*id, result.sequence(), result.arguments()});
  } else if (key == "Parent id") {
    SetParentId(IntegerOf(value).value_or(0), result);
  } else if (key == "Call stack") {
    ReadStack(value, result);
  } else if (op == nullptr) {
    return key == "Fwd thread id" || key == "Graph id";
  } else if (key == "Overload name" || key == "Dispatch key") {
    (key[0] == 'O' ? dispatch.overload : dispatch.key) = data_.strings.Add(TextOf(value));
  } else if (key == "Backend" || key == "Fell back from") {
    (key[0] == 'B' ? dispatch.backend : dispatch.fell_back_from) = data_.strings.Add(TextOf(value));
  } else if (key == "Flops") {
    op->flops = IntegerOf(value).value_or(0);
  } else if (key == "Input Dims" || key == "Input dims") {
    if (with_details_ || FormulaOf(result.name) != nullptr)
      op->inputs = ReadInputs(args, value, data_.inputs);
  } else {
    return key == "Fwd thread id" || key == "Graph id" || key == "Input type" ||
           key == "Input Strides" || key == "Concrete Inputs";
  }
  return true;
}

void EventReader::ReadStack(element value, Result& result) {
  if (!with_details_) return;
  result.stack = data_.AddTextStack(
      std::vector<std::string_view>(absl::StrSplit(WithBackslashes(TextOf(value)), ';')));
}

// PyTorch on Windows has written paths without escaping them. In one such as
// torch\nn\functional.py, each backslash then passes for an escape.
std::string_view EventReader::WithBackslashes(std::string_view frames) {
  if (file_.is_keyways || absl::c_none_of(frames, [](char c) { return absl::ascii_iscntrl(c); }))
    return frames;
  return repaired_ = absl::StrReplaceAll(
             frames, {{"\b", "\\b"}, {"\f", "\\f"}, {"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}});
}

FlopFormula EventReader::FormulaOf(Id name) {
  while (formulas_.size() <= name)
    formulas_.push_back(TorchFlopFormula(data_.strings[static_cast<Id>(formulas_.size())]));
  return formulas_[name];
}

std::uint64_t EventReader::CountFlops() {
  std::uint64_t unknown = 0;
  support::HashMap<std::pair<Id, Id>, std::optional<std::uint64_t>> known;  // By name and inputs.
  for (Index index = file_.first; index < data_.results.size(); ++index) {
    const Id name = data_.results[index].name;
    auto* const op = data_.results[index].As<OperatorPayload>();
    if (op == nullptr || op->flops != 0 || FormulaOf(name) == nullptr) continue;
    const auto [count, is_new] = known.try_emplace({name, Id{op->inputs}});
    try {
      if (is_new) count->second = FormulaOf(name)(DecodeInputs(data_.inputs[op->inputs]));
    } catch (const std::out_of_range&) {
      count->second = std::nullopt;
    }
    op->flops = count->second.value_or(0);
    unknown += count->second ? 0 : 1;
  }
  return unknown;
}

void EventReader::ReadCounter(const Fields& fields, ExactTime exact_time) {
  const std::optional<std::int64_t> ns = TimeOf(fields.ts, exact_time);
  double value = 0;
  if (!ns || fields.args["value"].get(value) != SUCCESS)
    return static_cast<void>(++malformed_count_);
  const Index track = file_.lanes.ThreadOf(file_.lanes.ProcessOf(fields.pid), fields.tid);
  data_.counters.push_back({data_.strings.Add(fields.name), track, *ns, value});
}

void EventReader::ReadMetadata(const Fields& fields) {
  std::string_view name;
  if (fields.args[fields.name == "process_labels" ? "labels" : "name"].get(name) != SUCCESS) return;
  Lanes::Process& process = file_.lanes.ProcessOf(fields.pid);
  if (fields.name == "process_labels") process.labels = name;
  if (fields.name == "process_name") process.name = name;
  if (fields.name != "thread_name" || absl::StartsWith(name, "stream ")) return;
  if (absl::StartsWith(name, "thread ")) {  // "thread 123 (worker)"
    const std::size_t open = name.find('(');
    name = open == std::string_view::npos ? "" : absl::StripSuffix(name.substr(open + 1), ")");
  }
  data_.tracks[file_.lanes.ThreadOf(process, fields.tid)].name = name;
}

}  // namespace keyway::profiler::internal
