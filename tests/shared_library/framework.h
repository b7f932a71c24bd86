// What the host and its plugins both compile. Each gets handles and descriptors of its own.

#ifndef KEYWAY_TESTS_SHARED_LIBRARY_FRAMEWORK_H_
#define KEYWAY_TESTS_SHARED_LIBRARY_FRAMEWORK_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "keyway/dispatcher/op.h"

struct Array {
  keyway::KeySet keys;
  int value;
};

template <>
struct keyway::ArgTraits<Array> {
  static constexpr const char* kName = "Array";
  static KeySet Keys(const Array& array) { return array.keys; }
};

using Twice = keyway::Op<Array(const std::vector<Array>&)>;
inline Twice twice{"fw::twice(Array[] all) -> Array"};

// What a plugin exports, as the symbol "plugin".
struct Plugin {
  keyway::Key (*backend)();
  keyway::KeySet (*included_keys)();
  int (*call)(keyway::Key backend, int value);
  // Runs `body` with the plugin's backend excluded.
  void (*without_backend)(const std::function<void()>& body);
  std::intptr_t (*thread_context_offset)();
};

#endif  // KEYWAY_TESTS_SHARED_LIBRARY_FRAMEWORK_H_
