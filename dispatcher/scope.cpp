#include "keyway/dispatcher/scope.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/runtime/observer.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway::internal {
namespace {

Event ScopeEvent(bool is_graph, std::int64_t graph_id, std::string_view name) {
  return Access::Make<Event>(is_graph ? Event::Kind::kGraph : Event::Kind::kScope, name, graph_id);
}

}  // namespace

void ScopeBase::Start(bool is_graph, std::int64_t graph_id, StringRef name) noexcept {
  char* const buffer = &short_name_[0];
  char* end = buffer;
  if (is_graph) {
    constexpr std::string_view kPrefix = "graph_";
    end = std::copy(kPrefix.begin(), kPrefix.end(), end);
    end = std::to_chars(end, buffer + sizeof(short_name_), graph_id).ptr;
    *end++ = '_';
  }
  name_size_ = static_cast<std::size_t>(end - buffer) + name.size();
  char* text = buffer;
  if (name_size_ >= sizeof(short_name_)) {
    text = new (std::nothrow) char[name_size_ + 1];
    if (text == nullptr) return;
    end = std::copy(buffer, end, text);
  }
  *std::copy_n(name.data(), name.size(), end) = '\0';

  is_graph_ = is_graph;
  graph_id_ = graph_id;
  if (Observer::Start(ScopeEvent(is_graph, graph_id, {text, name_size_}), observation_)) {
    name_ = text;
  } else if (text != buffer) {
    delete[] text;
  }
}

void ScopeBase::End() noexcept {
  Observer::End(ScopeEvent(is_graph_, graph_id_, {name_, name_size_}), observation_);
  if (name_ != &short_name_[0]) delete[] name_;
}

}  // namespace keyway::internal
