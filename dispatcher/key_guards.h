// Guards that switch keys on and off for one thread and scope.
//
//   keyway::IncludeKeys logging{kLogging};
//   keyway::ExcludeKeys no_grad{kAutograd};
//
// They nest, and exclusion wins. A guard takes back only what it changed, and must be destroyed on
// the thread that made it. Each costs a few loads and stores, and no call.

#ifndef KEYWAY_DISPATCHER_KEY_GUARDS_H_
#define KEYWAY_DISPATCHER_KEY_GUARDS_H_

#include <initializer_list>

#include "keyway/dispatcher/internal/key_guard.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

// The keys that this thread includes in, and excludes from, its calls.
inline KeySet IncludedKeys() { return internal::thread_context.included; }
inline KeySet ExcludedKeys() { return KeySet::All() - internal::thread_context.allowed; }

// Adds keys to every call, as if an argument carried them.
class [[nodiscard]] IncludeKeys {
 public:
  explicit IncludeKeys(KeySet keys, SourceLocation where = SourceLocation::Here())
      : guard_(keys - IncludedKeys(), KeySet(), where) {
    internal::thread_context.included |= keys;
  }
  explicit IncludeKeys(Key key, SourceLocation where = SourceLocation::Here())
      : IncludeKeys(KeySet(key), where) {}
  IncludeKeys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here())
      : IncludeKeys(KeySet(keys), where) {}
  ~IncludeKeys() { internal::thread_context.included -= guard_.included(); }

 private:
  internal::KeyGuard guard_;
};

// Removes keys from every call, wherever they came from.
class [[nodiscard]] ExcludeKeys {
 public:
  explicit ExcludeKeys(KeySet keys, SourceLocation where = SourceLocation::Here())
      : guard_(KeySet(), keys - ExcludedKeys(), where) {
    internal::thread_context.allowed -= keys;
  }
  explicit ExcludeKeys(Key key, SourceLocation where = SourceLocation::Here())
      : ExcludeKeys(KeySet(key), where) {}
  ExcludeKeys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here())
      : ExcludeKeys(KeySet(keys), where) {}
  ~ExcludeKeys() { internal::thread_context.allowed |= guard_.excluded(); }

 private:
  internal::KeyGuard guard_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_KEY_GUARDS_H_
