#ifndef KEYWAY_DISPATCHER_CORE_KEPT_SCHEMA_H_
#define KEYWAY_DISPATCHER_CORE_KEPT_SCHEMA_H_

#include <atomic>
#include <cstddef>
#include <string_view>

#include "absl/types/span.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::internal {

// An operator's schema, stored as one block of text. A parsed Schema is ten times the size, and few
// are ever asked for. Reading takes no lock and, except in Parsed, allocates nothing. The text
// returned is never freed, and is NUL-terminated.
class KeptSchema {
 public:
  // False while only the operator's name is known.
  bool has_value() const { return block_.load(std::memory_order_acquire) != kNothing; }

  // The caller must hold RegistryMutex(), and has_value() must be false. `schema` is the result of
  // parsing `text`.
  void Set(const Schema& schema, std::string_view text);

  // The same for an external operator, whose names need not be valid in a schema. Its text is
  // empty, and Parsed gives `bare`.
  void SetArgumentNames(absl::Span<const std::string_view> names, Schema bare);

  std::string_view text() const;
  // Empty if there is no such argument.
  std::string_view ArgumentName(std::size_t index) const;

  // The parsed schema, or the operator's `full_name` parsed while there is none. The result is
  // cached, so it is parsed again only if Set has been called since.
  const Schema& Parsed(std::string_view full_name) const;

 private:
  struct Parse {
    const char* block;  // The value of `block_` that was parsed.
    Schema schema;
    // An earlier parse, from when only the name was known. It is kept because a caller may still
    // refer to it.
    const Parse* older;
  };

  static constexpr char kNothing[] = {0, 0, 0};

  void Store(absl::Span<const std::string_view> names, std::string_view text);

  // Points at a two-byte count of arguments, then each argument's name, then the schema's text.
  // Each string ends in a NUL. Stored with release by Store, and loaded with acquire.
  std::atomic<const char*> block_{kNothing};
  mutable std::atomic<const Parse*> parse_{nullptr};
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_KEPT_SCHEMA_H_
