#ifndef KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_
#define KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_

#include <atomic>
#include <cstddef>
#include <string_view>

#include "keyway/dispatcher/schema.h"

namespace keyway::internal {

// An operator's schema as one block of text, since a Schema is ten times the size and few are ever
// asked for. Reading takes no lock and allocates nothing. What it returns is never freed, and is
// NUL-terminated.
class KeptSchema {
 public:
  // False while only the operator's name is known.
  bool has_value() const { return block_.load(std::memory_order_acquire) != kNothing; }

  // Needs Mutex::kRegistry, and no value yet. `schema` is what `text` parses to.
  void Set(const Schema& schema, std::string_view text);

  std::string_view text() const;
  // Empty if there is no such argument.
  std::string_view ArgumentName(std::size_t index) const;

 private:
  static constexpr char kNothing[] = {0, 0};

  // Each argument's name, an empty name, and the text. Stored with release by Set.
  std::atomic<const char*> block_{kNothing};
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_KEPT_SCHEMA_H_
