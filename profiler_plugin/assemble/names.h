#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Looks up each operator, key, repeated scope and host stack once.
class Names {
 public:
  struct OperatorName {
    Id name = 0;
    Id overload = 0;
    bool is_external = false;
  };

  explicit Names(ProfileData& data) : data_(data), strings_(data.strings) {}

  Id OfKey(std::uint8_t id) {
    if (keys_[id] == 0) keys_[id] = strings_.Add(FindKeyNameById(id));
    return keys_[id];
  }

  OperatorName OfOperator(std::uint32_t id) {
    if (id >= operators_.size()) operators_.resize(id + 1);
    if (operators_[id].name == 0) {
      if (const std::optional<Operator> op = FindOperatorById(id)) {
        operators_[id] = {strings_.Add(op->name()), strings_.Add(op->overload()),
                          op->is_external()};
      }
    }
    return operators_[id];
  }

  Id OfScope(std::uint32_t id, std::string_view name) {
    if (id == 0) return strings_.Add(name);
    if (id >= scopes_.size()) scopes_.resize(id + 1);
    if (scopes_[id] == 0) scopes_[id] = strings_.Add(name);
    return scopes_[id];
  }

  Id OfStack(const Start& start) {
    const std::string_view address = start.Detail(Tag::kHostStack);
    if (address.empty()) return data_.AddNativeStack(start.Detail(Tag::kStack));
    const StackFrame* frame = nullptr;
    std::memcpy(static_cast<void*>(&frame), address.data(), address.size());
    const auto [entry, is_new] = host_stacks_.try_emplace(frame);
    if (is_new) {
      std::vector<std::string_view> frames;
      for (; frame != nullptr; frame = frame->caller)
        frames.emplace_back(StringRef(frame->text).data());
      entry->second = data_.AddTextStack(frames);
    }
    return entry->second;
  }

 private:
  ProfileData& data_;
  TextTable& strings_;
  std::array<Id, 1 << kKeyBits> keys_{};
  std::vector<OperatorName> operators_;
  std::vector<Id> scopes_;
  support::HashMap<const StackFrame*, Id> host_stacks_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
