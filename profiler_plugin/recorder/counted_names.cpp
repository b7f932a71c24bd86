#include "keyway/profiler_plugin/recorder/counted_names.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "absl/hash/hash.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"

namespace keyway::profiler::internal {
namespace {

// At most half of the buckets are in use, so a search always reaches an empty one.
constexpr std::size_t kBucketCount = 16384;
static_assert(kBucketCount >= 2 * kNameNumberLimit);

// A hash table with open addressing. A number is stored with release once its name is written, and
// Find loads it with acquire.
std::array<std::atomic<NameNumber>, kBucketCount> buckets;

// These are written under the RecorderLock, but are also read without it. Only
// the pages in use take memory.
std::array<CountedName, kNameNumberLimit> counted_names;
std::array<char, kMaxCountedScopeBytes> scope_texts;
std::atomic<std::size_t> operator_count{0};
std::atomic<std::size_t> scope_count{0};
std::atomic<std::size_t> scope_text_bytes{0};

// Returns the name's number. If it has none, returns kUnknownName and sets `bucket` to the empty
// bucket where the name belongs.
NameNumber Find(CountedName name, std::size_t& bucket) {
  for (bucket = absl::HashOf(name.text) % kBucketCount;; bucket = (bucket + 1) % kBucketCount) {
    const NameNumber number = buckets[bucket].load(std::memory_order_acquire);
    if (number == kUnknownName ||
        (counted_names[number].text == name.text && counted_names[number].kind == name.kind))
      return number;
  }
}

bool HasRoomFor(CountedName name) {
  if (name.kind == Event::Kind::kOperator) return operator_count < kMaxCountedOperators;
  return scope_count < kMaxCountedScopes &&
         name.text.size() <= kMaxCountedScopeBytes - scope_text_bytes;
}

// Returns kUnknownName if a fork holds the lock.
NameNumber FindOrAdd(CountedName name) {
  // Check for room before searching. In the other order, another thread could add this very name as
  // the last one that fits, and this event would wrongly go to kOtherNames.
  const bool has_room = HasRoomFor(name);
  std::size_t bucket = 0;
  if (const NameNumber found = Find(name, bucket); found != kUnknownName) return found;
  if (!has_room) return kOtherNames;

  const RecorderLock lock(WaitUnlessForking());
  if (!lock.is_held()) return kUnknownName;
  if (const NameNumber found = Find(name, bucket); found != kUnknownName) return found;
  if (!HasRoomFor(name)) return kOtherNames;
  const bool is_operator = name.kind == Event::Kind::kOperator;
  if (!is_operator) {
    char* const copy = scope_texts.data() + scope_text_bytes;
    scope_text_bytes += name.text.copy(copy, name.text.size());
    name.text = {copy, name.text.size()};
  }
  const auto number = static_cast<NameNumber>(kOtherNames + 1 + operator_count + scope_count);
  counted_names[number] = name;
  buckets[bucket].store(number, std::memory_order_release);
  ++(is_operator ? operator_count : scope_count);
  return number;
}

}  // namespace

std::array<std::atomic<NameNumber>, 2 * Operator::kMaxCount> known_names;

NameNumber NumberName(const Event& event) noexcept {
  const NameNumber number = FindOrAdd({GroupName(event.name()), event.kind()});
  if (event.kind() == Event::Kind::kOperator || event.scope_id() != 0)
    KnownNameOf(event).store(number, std::memory_order_relaxed);
  return number;
}

std::size_t NamesInUse() noexcept { return kOtherNames + 1 + operator_count + scope_count; }

CountedName NameOf(NameNumber number, RecorderLock::DuringFork during_fork) noexcept {
  const RecorderLock lock(during_fork);
  if (!lock.is_held()) return {"", Event::Kind::kScope};
  return number == kOtherNames ? CountedName{"(other names)", Event::Kind::kScope}
                               : counted_names[number];
}

}  // namespace keyway::profiler::internal
