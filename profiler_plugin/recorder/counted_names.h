// Numbers the names that statistics mode counts. The numbers are the process's, and never change.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"

namespace keyway::profiler::internal {

using NameNumber = std::uint16_t;

// Operators have a limit of their own, so that scopes with ever new names cannot crowd them out.
inline constexpr std::size_t kMaxCountedOperators = 4096;
inline constexpr std::size_t kMaxCountedScopes = 1024;
inline constexpr std::size_t kMaxCountedNameBytes = 1024;

inline constexpr NameNumber kUnknownName = 0;
inline constexpr NameNumber kOtherNames = 1;  // Shared by all that are past a limit.
inline constexpr std::size_t kNameNumberLimit = 2 + kMaxCountedOperators + kMaxCountedScopes;

// The numbers by Operator::id(), and after those by Event::scope_id(). Only the pages in use take
// memory. Relaxed: these order nothing, since NameOf takes the RecorderLock.
extern std::array<std::atomic<NameNumber>, 2 * Operator::kMaxCount> known_names;

inline std::atomic<NameNumber>& KnownNameOf(const Event& event) {
  return known_names[event.kind() == Event::Kind::kOperator
                         ? event.op()->id()
                         : Operator::kMaxCount + event.scope_id()];
}

// For an event whose KnownNameOf is kUnknownName. It takes the lock only to add a name.
NameNumber NumberName(const Event& event) noexcept;

struct CountedName {
  std::string_view text;  // Never freed.
  Event::Kind kind;
};

// For a number that an event has been given.
CountedName NameOf(NameNumber number) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_
