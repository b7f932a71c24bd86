// Gives a small number to each name that statistics mode counts. The numbers are shared by the
// whole process, and never change.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"

namespace keyway::profiler::internal {

using NameNumber = std::uint16_t;

// Operators have a limit of their own, so that scopes with ever new names cannot crowd them out.
inline constexpr std::size_t kMaxCountedOperators = 4096;
inline constexpr std::size_t kMaxCountedScopes = 1024;
inline constexpr std::size_t kMaxCountedScopeBytes = std::size_t{4} << 20;  // Of all their names.

inline constexpr NameNumber kUnknownName = 0;
inline constexpr NameNumber kOtherNames = 1;  // Shared by all names that are past a limit.
inline constexpr std::size_t kNameNumberLimit = 2 + kMaxCountedOperators + kMaxCountedScopes;

// A cache of the numbers. The first half is indexed by Operator::id(), and the second by
// Event::scope_id(). Only the pages in use take memory. Relaxed accesses are enough, since NameOf
// takes the RecorderLock before it reads a name.
extern std::array<std::atomic<NameNumber>, 2 * Operator::kMaxCount> known_names;

inline std::atomic<NameNumber>& KnownNameOf(const Event& event) {
  return known_names[event.kind() == Event::Kind::kOperator
                         ? event.op()->id()
                         : Operator::kMaxCount + event.scope_id()];
}

// Finds or assigns the number of an event whose KnownNameOf is kUnknownName. It takes the lock only
// to add a name, and returns kUnknownName if a fork on this thread holds the lock.
NameNumber NumberName(const Event& event) noexcept;

// Every number that has been given out is below this. Safe on any thread.
std::size_t NamesInUse() noexcept;

struct CountedName {
  std::string_view text;  // Never freed.
  Event::Kind kind;
};

// The name behind a number that NumberName has returned. It is empty if the lock was given up.
CountedName NameOf(NameNumber number,
                   RecorderLock::DuringFork during_fork = RecorderLock::DuringFork::kWait) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_COUNTED_NAMES_H_
