// Translates the ids and addresses in records to the ids of a profile's tables.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/casts.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/assemble/host_stacks.h"
#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Caches its answers, so that each operator, repeated scope and host stack is looked up only once.
class Names {
 public:
  // Which of a start's details to keep. Each takes memory.
  struct Details {
    bool inputs = true;
    bool stack = true;
    bool arguments = true;
  };

  explicit Names(ProfileData& data) : data_(data), strings_(data.strings) {}

  // Sets all that a start says of its event, apart from the time.
  [[gnu::always_inline]] void Describe(const Start& start, Details wanted, Result& result) {
    const bool has_details = start.end != start.details;
    if (start.subject.is_operator) {
      const OperatorName name = OfOperator(start.subject);
      result.name = name.name;
      result.Set(
          OperatorPayload{name.dispatch, has_details && wanted.inputs ? OfInputs(start) : 0});
    } else {
      const RepeatedScope scope = start.Scope();
      result.name = OfScope(start.subject.id, scope.name);
      scope.graph_id ? result.Set(GraphPayload{*scope.graph_id}) : result.Set(ScopePayload{});
      if (has_details && wanted.arguments) AddArguments(start, result);
    }
    if (has_details && wanted.stack) result.stack = OfStack(start);
  }

  Id OfHostStack(const StackFrame* frame) {
    const auto [entry, is_new] = host_stacks_.try_emplace(frame);
    if (is_new) {
      std::vector<std::string_view> frames;
      if (kept_stacks != nullptr) frame = kept_stacks->CopyOf(frame);
      for (; frame != nullptr; frame = frame->caller)
        frames.emplace_back(StringRef(frame->text).data());
      entry->second = data_.AddTextStack(frames);
    }
    return entry->second;
  }

  const HostStacks* kept_stacks = nullptr;  // If null, the host's own frames are read.

 private:
  struct OperatorName {
    Id name = 0;
    Id dispatch = 0;
  };

  Id OfInputs(const Start& start) {
    const std::uint64_t digest = start.InputsDigest();
    auto& [known, id] = recent_inputs_[digest % recent_inputs_.size()];
    if (known != digest) id = data_.inputs.Add(start.Inputs());
    known = digest;
    return id;
  }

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
    const StackFrame* const frame = HostStackOf(start);
    return frame != nullptr ? OfHostStack(frame) : data_.AddNativeStack(start.Detail(Tag::kStack));
  }

  void AddArguments(const Start& start, Result& result) {
    start.ForEachDetail([&](Record detail) {
      if (detail.tag() != Tag::kArgument) return;
      const auto record = detail.As<ArgumentRecord>();
      const std::string_view texts = detail.TextAfter<ArgumentRecord>();
      data_.arguments.Add(strings_.Add(texts.substr(0, record.name_size)),
                          ValueOf(record, texts.substr(record.name_size)), result);
    });
  }

  ArgumentTable::Value ValueOf(ArgumentRecord record, std::string_view text) {
    using Kind = ScopeArgument::Kind;
    const auto kind = static_cast<Kind>(record.kind);
    if (kind == Kind::kString) return strings_.Add(text);
    if (kind == Kind::kFloat) return absl::bit_cast<double>(record.value_bits);
    if (kind == Kind::kUnsigned && record.value_bits > INT64_MAX) return record.value_bits;
    return static_cast<std::int64_t>(record.value_bits);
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
    return entry->second = {strings_.Add(op->name()), data_.dispatches.Add(dispatch)};
  }

  ProfileData& data_;
  TextTable& strings_;
  support::HashMap<std::uint64_t, OperatorName> operators_;  // By keys and id.
  std::array<Recent, 256> recent_;  // A direct-mapped cache in front of `operators_`.
  std::array<std::pair<std::uint64_t, Id>, 256> recent_inputs_ = {};  // Likewise, by digest.
  std::vector<Id> scopes_;                                            // By Event::scope_id().
  support::HashMap<const StackFrame*, Id> host_stacks_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NAMES_H_
