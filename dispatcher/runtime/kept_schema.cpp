#include "keyway/dispatcher/runtime/kept_schema.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/dispatcher/schema.h"

namespace keyway::internal {
namespace {

// Past that many names, or else at the empty one that ends them.
const char* SkipNames(const char* at, std::size_t count) {
  for (; count > 0 && *at != '\0'; --count) at += std::strlen(at) + 1;
  return at;
}

}  // namespace

void KeptSchema::Set(const Schema& schema, std::string_view text) {
  std::size_t size = 1 + text.size() + 1;
  for (const Schema::Argument& argument : schema.arguments) size += argument.name.size() + 1;
  char* const block = new char[size]();
  char* at = block;
  for (const Schema::Argument& argument : schema.arguments) {
    at += argument.name.copy(at, argument.name.size()) + 1;
  }
  text.copy(at + 1, text.size());
  block_.store(block, std::memory_order_release);
}

std::string_view KeptSchema::text() const {
  return SkipNames(block_.load(std::memory_order_acquire), SIZE_MAX) + 1;
}

std::string_view KeptSchema::ArgumentName(std::size_t index) const {
  return SkipNames(block_.load(std::memory_order_acquire), index);
}

}  // namespace keyway::internal
