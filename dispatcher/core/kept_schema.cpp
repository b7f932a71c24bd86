#include "keyway/dispatcher/core/kept_schema.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::internal {
namespace {

using NameCount = std::uint16_t;

// Returns the position in `block` after `count` names, or after the last name if there are fewer.
// `has_more` is set to whether another name starts there.
const char* SkipNames(const char* block, std::size_t count, bool& has_more) {
  NameCount names = 0;
  std::memcpy(&names, block, sizeof(names));
  has_more = count < names;
  const char* at = block + sizeof(names);
  for (count = std::min<std::size_t>(count, names); count > 0; --count) at += std::strlen(at) + 1;
  return at;
}

}  // namespace

void KeptSchema::Set(const Schema& schema, std::string_view text) {
  absl::InlinedVector<std::string_view, 16> names;
  for (const Schema::Argument& argument : schema.arguments) names.push_back(argument.name);
  Store(names, text);
}

void KeptSchema::SetArgumentNames(absl::Span<const std::string_view> names, Schema bare) {
  Store(names, "");
  parse_ = new Parse{block_, std::move(bare), nullptr};
}

void KeptSchema::Store(absl::Span<const std::string_view> names, std::string_view text) {
  const auto count = static_cast<NameCount>(names.size());
  std::size_t size = sizeof(count) + text.size() + 1;
  for (const std::string_view name : names) size += name.size() + 1;
  char* const block = new char[size]();
  std::memcpy(block, &count, sizeof(count));
  char* at = block + sizeof(count);
  for (const std::string_view name : names) {
    // A NUL inside a name would be taken for its end.
    at += name.copy(at, name.find('\0')) + 1;
  }
  text.copy(at, text.size());
  block_.store(block, std::memory_order_release);
}

std::string_view KeptSchema::text() const {
  bool has_more = false;
  return SkipNames(block_.load(std::memory_order_acquire), SIZE_MAX, has_more);
}

const Schema& KeptSchema::Parsed(std::string_view full_name) const {
  const Parse* known = parse_.load(std::memory_order_acquire);
  for (;;) {
    const char* const block = block_.load(std::memory_order_acquire);
    if (known != nullptr && known->block == block) return known->schema;
    auto fresh = std::make_unique<Parse>(
        Parse{block, Schema::Parse(block != kNothing ? text() : full_name), known});
    if (parse_.compare_exchange_strong(known, fresh.get(), std::memory_order_acq_rel)) {
      return fresh.release()->schema;
    }
  }
}

std::string_view KeptSchema::ArgumentName(std::size_t index) const {
  bool exists = false;
  const char* const name = SkipNames(block_.load(std::memory_order_acquire), index, exists);
  return exists ? name : "";
}

}  // namespace keyway::internal
