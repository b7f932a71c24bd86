#ifndef KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_
#define KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_

#include <atomic>
#include <cstddef>
#include <string_view>

#include "absl/types/span.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::internal {

struct Entry;

// An operator's schema as one block of text, since a Schema is ten times the size and few are ever
// asked for. Reading takes no lock and allocates nothing. What it returns is never freed, and is
// NUL-terminated.
class KeptSchema {
 public:
  // False while only the operator's name is known.
  bool has_value() const { return block_.load(std::memory_order_acquire) != kNothing; }

  // Needs RegistryMutex(), and no value yet. `schema` is what `text` parses to.
  void Set(const Schema& schema, std::string_view text);

  // The same for an external operator, which has no schema. Its text is empty.
  void SetArgumentNames(absl::Span<const std::string_view> names) { Store(names, ""); }

  std::string_view text() const;
  // Empty if there is no such argument.
  std::string_view ArgumentName(std::size_t index) const;

  // The schema of `entry`, which holds this. Only the first call parses and allocates.
  const Schema& Parsed(const Entry& entry) const;

 private:
  struct Parse {
    const char* block;  // What it was made from.
    Schema schema;
    const Parse* older;  // Of the bare name. Someone may still refer to it.
  };

  static constexpr char kNothing[] = {0, 0, 0};

  void Store(absl::Span<const std::string_view> names, std::string_view text);

  // The number of names in two bytes, each argument's name, and the text. Stored with release by
  // Store.
  std::atomic<const char*> block_{kNothing};
  mutable std::atomic<const Parse*> parse_{nullptr};
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_
