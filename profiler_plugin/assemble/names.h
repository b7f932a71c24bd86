// Translates the ids and addresses in records to the ids of a profile's tables.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/casts.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Caches its answers, so that each operator, repeated scope and host stack is looked up only once.
class Names {
 public:
  struct OperatorName {
    Id name = 0;
    Id dispatch = 0;
    bool is_external = false;
  };

  explicit Names(ProfileData& data) : data_(data), strings_(data.strings) {}

  OperatorName OfOperator(Subject subject) {
    const std::uint64_t key = (std::uint64_t{subject.keys} << 32) | subject.id;
    Recent& recent = recent_[(subject.id + (subject.keys * 31)) % recent_.size()];
    if (recent.key != key) recent = {key, Find(subject, key)};
    return recent.name;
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

  // A scope's arguments, as attributes.
  Id OfArguments(const Start& start) {
    Attributes arguments;
    start.ForEachDetail([&arguments](Record detail) {
      if (detail.tag() != Tag::kArgument) return;
      const auto record = detail.As<ArgumentRecord>();
      const std::string_view texts = detail.TextAfter<ArgumentRecord>();
      arguments.push_back({std::string(texts.substr(0, record.name_size)),
                           ValueOf(record, texts.substr(record.name_size))});
    });
    return arguments.empty() ? 0 : data_.attributes.Add(arguments);
  }

 private:
  static AttributeValue ValueOf(ArgumentRecord record, std::string_view text) {
    using Kind = ScopeArgument::Kind;
    const auto kind = static_cast<Kind>(record.kind);
    if (kind == Kind::kString) return {std::string(text)};
    if (kind == Kind::kFloat) return {absl::bit_cast<double>(record.value_bits)};
    if (kind == Kind::kUnsigned && record.value_bits > INT64_MAX) return {record.value_bits};
    return {static_cast<std::int64_t>(record.value_bits)};
  }

  struct Recent {
    std::uint64_t key = ~std::uint64_t{0};
    OperatorName name;
  };

  OperatorName Find(Subject subject, std::uint64_t key) {
    const auto [entry, is_new] = operators_.try_emplace(key);
    const std::optional<Operator> op = is_new ? FindOperatorById(subject.id) : std::nullopt;
    if (!op) return entry->second;
    Dispatch dispatch{strings_.Add(op->overload())};
    if (!op->is_external()) dispatch.key = strings_.Add(FindKeyNameById(subject.key_name_id()));
    if (subject.backend_name_id() != Key().index())
      dispatch.backend = strings_.Add(FindKeyNameById(subject.backend_name_id()));
    return entry->second = {strings_.Add(op->name()), data_.dispatches.Add(dispatch),
                            op->is_external()};
  }

  ProfileData& data_;
  TextTable& strings_;
  support::HashMap<std::uint64_t, OperatorName> operators_;  // By keys and id.
  std::array<Recent, 256> recent_;  // A direct-mapped cache in front of `operators_`.
  std::vector<Id> scopes_;          // By Event::scope_id().
  support::HashMap<const StackFrame*, Id> host_stacks_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
