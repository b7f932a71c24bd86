#include "keyway/profiler_plugin/output/timeline/trace_args.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"

namespace keyway::profiler::internal {
namespace {

std::vector<SharedArgs::Argument> InputArgs(const std::vector<Input>& inputs) {
  std::vector<std::string_view> texts;
  std::vector<std::string_view> types;
  for (const Input& input : inputs) {
    texts.push_back(input.text);
    types.push_back(input.dtype);
  }
  return {{"Concrete Inputs", {JsonStrings(texts)}, true},
          {"Input type", {JsonStrings(types)}, true},
          {"Input Strides", {FormatExtents(inputs, &Input::strides)}, true},
          {"Input Dims", {FormatExtents(inputs, &Input::sizes)}, true}};
}

}  // namespace

int CategoryOf(const Result& result) {
  if (const auto* const activity = result.As<DevicePayload>())
    return 6 + static_cast<int>(activity->kind);
  if (const auto* const call = result.As<RuntimePayload>()) return call->is_driver ? 5 : 4;
  if (result.is_python_frame) return 3;
  if (result.kind() == EventKind::kAllocation) return 2;
  return result.kind() == EventKind::kOperator ? 0 : 1;
}

std::vector<SharedArgs::Argument> SharedArgs::Expand(const ProfileData& data) const {
  std::vector<Argument> all;
  if (kind == Kind::kDispatch) {
    const Dispatch dispatch = data.dispatches[id];
    for (const auto& [key, text] : {std::pair("Overload name", dispatch.overload),
                                    {"Dispatch key", dispatch.key},
                                    {"Backend", dispatch.backend},
                                    {"Fell back from", dispatch.fell_back_from}}) {
      if (text != 0) all.push_back({key, {data.strings[text]}});
    }
    return all;
  }
  if (kind == Kind::kInputs) return InputArgs(DecodeInputs(data.inputs[id]));
  if (kind == Kind::kStack) {
    const auto frame = [](std::string* text, const std::string& line) {
      *text += absl::StrReplaceAll(line, {{";", ":"}});
    };
    return {{"Call stack", {absl::StrJoin(data.Frames(id), ";", frame)}}};
  }
  const std::string_view prefix = kind == Kind::kScopeArguments ? kScopeArgumentPrefix : "";
  for (const auto& [key, value] : data.attributes[id])
    all.push_back({absl::StrCat(prefix, key), value});
  return all;
}

}  // namespace keyway::profiler::internal
