// The accessors of Profile and KinetoEvent, which read a ProfileData.

#include "keyway/profiler_plugin/profile.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler {
namespace {

using internal::AllocationPayload;
using internal::DevicePayload;
using internal::Index;
using internal::kNone;
using internal::OperatorPayload;
using internal::ProfileData;

template <class Part>
std::vector<Part> PartOfEach(std::vector<Input> inputs, Part Input::* part) {
  std::vector<Part> parts;
  parts.reserve(inputs.size());
  for (Input& input : inputs) parts.push_back(std::move(input.*part));
  return parts;
}

}  // namespace

static_assert(sizeof(KinetoEvent) == 2 * sizeof(void*));

EventKind KinetoEvent::kind() const { return result_->kind(); }
std::string_view KinetoEvent::name() const { return data_->strings[result_->name]; }

std::string_view KinetoEvent::overload() const {
  return data_->strings[data_->DispatchOf(*result_).overload];
}
std::string_view KinetoEvent::dispatch_key() const {
  return data_->strings[data_->DispatchOf(*result_).key];
}
std::string_view KinetoEvent::fell_back_from() const {
  return data_->strings[data_->DispatchOf(*result_).fell_back_from];
}
std::string_view KinetoEvent::backend() const {
  return data_->strings[data_->DispatchOf(*result_).backend];
}

std::int64_t KinetoEvent::start_ns() const { return result_->start_ns; }
std::int64_t KinetoEvent::end_ns() const { return result_->end_ns; }
std::int64_t KinetoEvent::duration_ns() const { return result_->duration_ns(); }
bool KinetoEvent::finished() const { return result_->finished; }
bool KinetoEvent::is_async() const { return result_->is_async; }
std::int64_t KinetoEvent::thread_id() const { return data_->tracks[result_->track].tid; }

std::optional<KinetoEvent> KinetoEvent::parent() const {
  const Index parent = data_->ParentOf(*result_);
  if (parent == kNone) return std::nullopt;
  return data_->View(parent);
}

std::vector<KinetoEvent> KinetoEvent::children() const {
  std::vector<KinetoEvent> children;
  for (const Index child : data_->ChildrenOf(data_->IndexOf(*result_)))
    children.push_back(data_->View(child));
  return children;
}

std::uint64_t KinetoEvent::correlation_id() const { return result_->correlation_id; }

std::uint64_t KinetoEvent::linked_correlation_id() const {
  const bool links = kind() == EventKind::kDeviceActivity || kind() == EventKind::kRuntimeCall;
  const Index owner = links ? data_->OwnerOf(*result_) : kNone;
  return owner == kNone ? 0 : data_->results[owner].correlation_id;
}

std::optional<std::int64_t> KinetoEvent::sequence_number() const {
  if (result_->sequence() == 0) return std::nullopt;
  return data_->sequences[result_->sequence()].number;
}

std::optional<std::int64_t> KinetoEvent::forward_thread_id() const {
  const Index forward = data_->sequences[result_->sequence()].forward;
  if (forward == kNone) return std::nullopt;
  return data_->View(forward).thread_id();
}

std::optional<std::int64_t> KinetoEvent::graph_id() const { return data_->GraphIdOf(*result_); }

std::vector<Input> KinetoEvent::inputs() const {
  const auto* op = result_->As<OperatorPayload>();
  return internal::DecodeInputs(data_->inputs[op != nullptr ? op->inputs : 0]);
}

std::vector<std::vector<std::int64_t>> KinetoEvent::shapes() const {
  return PartOfEach(inputs(), &Input::sizes);
}
std::vector<std::vector<std::int64_t>> KinetoEvent::strides() const {
  return PartOfEach(inputs(), &Input::strides);
}
std::vector<std::string> KinetoEvent::dtypes() const { return PartOfEach(inputs(), &Input::dtype); }
std::vector<std::string> KinetoEvent::scalar_inputs() const {
  return PartOfEach(inputs(), &Input::text);
}

std::vector<std::pair<std::string, KinetoEvent::ArgumentValue>> KinetoEvent::scope_arguments()
    const {
  const auto convert = [this](auto value) -> ArgumentValue {
    if constexpr (std::is_same_v<decltype(value), internal::Id>) {
      return data_->strings[value];
    } else {
      return value;
    }
  };
  std::vector<std::pair<std::string, ArgumentValue>> arguments;
  data_->arguments.ForEach(*result_, [&](internal::Id name, auto value) {
    arguments.emplace_back(data_->strings[name], std::visit(convert, value));
  });
  return arguments;
}

std::uint64_t KinetoEvent::flops() const {
  const auto* op = result_->As<OperatorPayload>();
  return op != nullptr ? op->flops : 0;
}

std::int64_t KinetoEvent::bytes() const {
  if (const auto* allocation = result_->As<AllocationPayload>()) return allocation->bytes;
  const auto* activity = result_->As<DevicePayload>();
  return activity != nullptr ? activity->bytes : 0;
}

std::optional<int> KinetoEvent::device() const {
  if (kind() == EventKind::kDeviceActivity) return data_->tracks[result_->track].pid;
  const auto* allocation = result_->As<AllocationPayload>();
  if (allocation == nullptr || allocation->device < 0) return std::nullopt;
  return allocation->device;
}

std::optional<std::int64_t> KinetoEvent::stream() const {
  if (kind() != EventKind::kDeviceActivity) return std::nullopt;
  return thread_id();
}

std::vector<std::string> KinetoEvent::stack() const { return data_->Frames(result_->stack); }

KinetoEvent EventRange::Iterator::operator*() const { return data_->View(data_->order[index_]); }

EventRange Profile::events() const {
  const ProfileData& data = ProfileData::Of(*this);
  return {{data_, &data}, data.order.size()};
}

std::vector<CounterSample> Profile::counters() const {
  const ProfileData& data = ProfileData::Of(*this);
  std::vector<CounterSample> samples;
  samples.reserve(data.counters.size());
  for (const internal::CounterValue& each : data.counters)
    samples.push_back({data.strings[each.name], each.ns, each.value});
  return samples;
}

std::uint64_t Profile::dropped_events() const {
  return ProfileData::Undecoded(*this).dropped_events;
}

std::vector<std::string> Profile::warnings() const {
  return ProfileData::Undecoded(*this).warnings;
}

}  // namespace keyway::profiler
