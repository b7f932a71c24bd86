// Guards that switch keys on and off for one thread and scope.
//
//   keyway::IncludeKeys logging{kLogging};
//   keyway::ExcludeKeys no_grad{kAutograd};
//   keyway::AllowKeys enable_grad{kAutograd};
//   keyway::IncludeKeys maybe{kLogging, is_verbose};  // Does nothing if the condition is false.
//
// A key is included while any IncludeKeys for it lives. It is excluded if the newest live guard
// that excludes or allows it is an ExcludeKeys, and exclusion wins over inclusion. Guards may end
// in any order, but only on the thread that made them. Each costs a few loads and stores.

#ifndef KEYWAY_DISPATCHER_KEY_GUARDS_H_
#define KEYWAY_DISPATCHER_KEY_GUARDS_H_

#include <initializer_list>

#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_guard.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

// The keys that this thread includes in, and excludes from, its calls.
inline KeySet IncludedKeys() { return internal::thread_context.included; }
inline KeySet ExcludedKeys() { return KeySet::All() - internal::thread_context.allowed; }

// Adds keys to every call, as if an argument carried them.
class [[nodiscard]] IncludeKeys {
 public:
  explicit IncludeKeys(KeySet keys, SourceLocation where = SourceLocation::Here())
      : guard_({{}, keys, {}, {}}, where) {}
  explicit IncludeKeys(Key key, SourceLocation where = SourceLocation::Here())
      : IncludeKeys(KeySet(key), where) {}
  IncludeKeys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here())
      : IncludeKeys(KeySet(keys), where) {}
  IncludeKeys(internal::SomeKeys keys, bool enabled, SourceLocation where = SourceLocation::Here())
      : IncludeKeys(enabled ? keys.set : KeySet(), where) {}

 private:
  internal::KeyGuard guard_;
};

// Removes keys from every call, wherever they came from.
class [[nodiscard]] ExcludeKeys {
 public:
  explicit ExcludeKeys(KeySet keys, SourceLocation where = SourceLocation::Here())
      : guard_({{}, {}, {}, keys}, where) {}
  explicit ExcludeKeys(Key key, SourceLocation where = SourceLocation::Here())
      : ExcludeKeys(KeySet(key), where) {}
  ExcludeKeys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here())
      : ExcludeKeys(KeySet(keys), where) {}
  ExcludeKeys(internal::SomeKeys keys, bool enabled, SourceLocation where = SourceLocation::Here())
      : ExcludeKeys(enabled ? keys.set : KeySet(), where) {}

 private:
  internal::KeyGuard guard_;
};

// Lifts the exclusion of keys by earlier guards. It includes nothing.
class [[nodiscard]] AllowKeys {
 public:
  explicit AllowKeys(KeySet keys, SourceLocation where = SourceLocation::Here())
      : guard_({{}, {}, keys, {}}, where) {}
  explicit AllowKeys(Key key, SourceLocation where = SourceLocation::Here())
      : AllowKeys(KeySet(key), where) {}
  AllowKeys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here())
      : AllowKeys(KeySet(keys), where) {}
  AllowKeys(internal::SomeKeys keys, bool enabled, SourceLocation where = SourceLocation::Here())
      : AllowKeys(enabled ? keys.set : KeySet(), where) {}

 private:
  internal::KeyGuard guard_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_KEY_GUARDS_H_
