#include "keyway/dispatcher/scope.h"

#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/events/observer.h"
#include "keyway/dispatcher/events/scope_labels.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/types/boxing.h"

namespace keyway {
namespace internal {

void ScopeBase::Start(bool is_graph, std::int64_t graph_id, StringRef name,
                      const ScopeArguments* arguments) noexcept {
  const ScopeLabel* label = FindRepeatedLabel({{name.data(), name.size()}, graph_id, is_graph});
  if (label == nullptr) label = CopyName(is_graph, graph_id, name);
  const auto event = Access::Make<Event>(label, nullptr, arguments);
  sole_.pair = nullptr;
  if (Observer::StartSole<kScopes, /*kIsNoexcept=*/true>(event, sole_) ||
      Observer::Start(event, observation_)) {
    label_ = label;
  } else {
    FreeName(label);
  }
}

void ScopeBase::End() noexcept {
  const Event event = Observer::AtEnd(Access::Make<Event>(label_, nullptr, nullptr), false);
  if (sole_.pair != nullptr) {
    Observer::EndOne(event, sole_);
  } else {
    Observer::End(event, observation_);
  }
  FreeName(label_);
}

[[gnu::noinline]] const ScopeLabel* ScopeBase::CopyName(bool is_graph, std::int64_t graph_id,
                                                        StringRef name) noexcept {
  const ScopeName given{{name.data(), name.size()}, graph_id, is_graph};
  const std::size_t bytes = LabelBytes(given);
  char* const buffer =
      bytes <= sizeof(short_name_) ? &short_name_[0] : new (std::nothrow) char[bytes];
  own_label_ = buffer != nullptr
                   ? WriteLabel(given, buffer)
                   : WriteLabel({"(out of memory)", graph_id, is_graph}, &short_name_[0]);
  return &own_label_;
}

inline void ScopeBase::FreeName(const ScopeLabel* label) noexcept {
  if (label == &own_label_ && label->name != &short_name_[0]) delete[] label->name;
}

}  // namespace internal

std::optional<RepeatedScope> FindScopeById(std::uint32_t id) noexcept {
  const internal::ScopeLabel* const label = internal::FindLabelById(id);
  if (label == nullptr) return std::nullopt;
  const auto event = internal::Access::Make<Event>(label, nullptr, nullptr);
  return RepeatedScope{event.name(), event.graph_id()};
}

}  // namespace keyway
