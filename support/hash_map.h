// The hash tables that keyway uses. Abseil's own are faster, but an allocation that fails leaves
// them corrupt, and keyway must outlive that. Elements never move.

#ifndef KEYWAY_SUPPORT_HASH_MAP_H_
#define KEYWAY_SUPPORT_HASH_MAP_H_

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

namespace keyway::support {

template <class Key, class Value>
using HashMap = std::unordered_map<Key, Value, absl::Hash<Key>>;

template <class Key, class Hash = absl::Hash<Key>, class Equal = std::equal_to<Key>>
using HashSet = std::unordered_set<Key, Hash, Equal>;

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_HASH_MAP_H_
