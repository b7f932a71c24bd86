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
  for (const auto& [key, value] : data.attributes[id]) all.push_back({key, value});
  return all;
}

}  // namespace keyway::profiler::internal
