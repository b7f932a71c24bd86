#ifndef KEYWAY_DISPATCHER_KEYS_KEY_GUARD_H_
#define KEYWAY_DISPATCHER_KEYS_KEY_GUARD_H_

#include <initializer_list>

#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

// A parameter that takes a key, a set or a braced list of keys.
struct SomeKeys {
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr SomeKeys(KeySet keys) : set(keys) {}
  constexpr SomeKeys(Key key) : set(key) {}
  constexpr SomeKeys(std::initializer_list<Key> keys) : set(keys) {}
  // NOLINTEND(google-explicit-constructor)

  KeySet set;
};

// What a guard does to its thread's included and excluded keys. Removals are applied before
// additions.
struct KeyChange {
  KeySet stop_including;
  KeySet include;
  KeySet stop_excluding;
  KeySet exclude;
};

// A link in the thread's list of live guards, newest first. The thread's keys are always what the
// live guards would give if they were made again, oldest first. Errors and the dispatch trace walk
// the list to say which line included or excluded a key.
class KeyGuard {
 public:
  KeyGuard(const KeyChange& change, SourceLocation where)
      : change_(change), where_(where), older_(thread_context.newest_guard) {
    thread_context.newest_guard = this;
    Apply();
  }
  KeyGuard(const KeyGuard&) = delete;
  KeyGuard& operator=(const KeyGuard&) = delete;
  ~KeyGuard() {
    if (__builtin_expect(thread_context.newest_guard != this, 0)) {
      EndOutOfOrder();
    } else {
      thread_context.newest_guard = older_;
      Undo();
    }
  }

  // The keys that would not be included, or excluded, without this guard.
  KeySet included() const { return change_.include - (included_before_ - change_.stop_including); }
  KeySet excluded() const { return change_.exclude & (allowed_before_ | change_.stop_excluding); }
  SourceLocation where() const { return where_; }
  const KeyGuard* older() const { return older_; }

 private:
  void Apply() {
    included_before_ = thread_context.included;
    allowed_before_ = thread_context.allowed;
    thread_context.included = (included_before_ - change_.stop_including) | change_.include;
    thread_context.allowed = (allowed_before_ | change_.stop_excluding) - change_.exclude;
  }
  void Undo() const {
    thread_context.included = included_before_;
    thread_context.allowed = allowed_before_;
  }
  void EndOutOfOrder() noexcept;

  KeyChange change_;
  KeySet included_before_;
  KeySet allowed_before_;
  SourceLocation where_;
  KeyGuard* older_;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_KEYS_KEY_GUARD_H_
