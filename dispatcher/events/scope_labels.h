// The names of scopes and graphs. A name that repeats is interned, so that it is neither formatted
// nor copied again, and a profile can record a number in its place. A program can make any number
// of one-off names such as "request 1234", so the table has a fixed size, and a name enters it only
// on its second use.
//
// Nothing here takes a lock or allocates.

#ifndef KEYWAY_DISPATCHER_EVENTS_SCOPE_LABELS_H_
#define KEYWAY_DISPATCHER_EVENTS_SCOPE_LABELS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "keyway/dispatcher/events/observation.h"

namespace keyway::internal {

// A name as the program gave it, without a graph's prefix.
struct ScopeName {
  std::string_view text;
  std::int64_t graph_id;  // Zero for a plain scope.
  bool is_graph;
};

// The interned label, which is never freed. Null if the name is new or long, or the table is full.
const ScopeLabel* FindRepeatedLabel(const ScopeName& name) noexcept;

// Null if no label has this id.
const ScopeLabel* FindLabelById(std::uint32_t id) noexcept;

// For a name that is not interned. LabelBytes is the size of the buffer that its full text needs.
// WriteLabel writes that text to `buffer`, and returns a label that points at it.
std::size_t LabelBytes(const ScopeName& name) noexcept;
ScopeLabel WriteLabel(const ScopeName& name, char* buffer) noexcept;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_SCOPE_LABELS_H_
