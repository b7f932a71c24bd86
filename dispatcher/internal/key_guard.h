#ifndef KEYWAY_DISPATCHER_INTERNAL_KEY_GUARD_H_
#define KEYWAY_DISPATCHER_INTERNAL_KEY_GUARD_H_

#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

// A link in the thread's list of live guards, newest first. Errors and the dispatch trace walk the
// list to say which line included or excluded a key.
class KeyGuard {
 public:
  KeyGuard(KeySet newly_included, KeySet newly_excluded, SourceLocation where)
      : included_(newly_included),
        excluded_(newly_excluded),
        where_(where),
        older_(thread_context.newest_guard) {
    thread_context.newest_guard = this;
  }
  KeyGuard(const KeyGuard&) = delete;
  KeyGuard& operator=(const KeyGuard&) = delete;
  ~KeyGuard() {
    KeyGuard** link = &thread_context.newest_guard;
    while (*link != this && *link != nullptr) link = &(*link)->older_;
    if (*link == this) *link = older_;
  }

  KeySet included() const { return included_; }
  KeySet excluded() const { return excluded_; }
  SourceLocation where() const { return where_; }
  const KeyGuard* older() const { return older_; }

 private:
  KeySet included_;
  KeySet excluded_;
  SourceLocation where_;
  KeyGuard* older_;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_KEY_GUARD_H_
