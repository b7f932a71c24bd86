// Keys' names, the keys handed out at run time, and those included for the whole process. A Library
// claims each key that it uses, which reserves the key under its name until the Library releases
// it. Claims are counted. Everything here is safe on any thread.

#ifndef KEYWAY_DISPATCHER_KEYS_KEY_REGISTRY_H_
#define KEYWAY_DISPATCHER_KEYS_KEY_REGISTRY_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

inline Key KeyAt(int index) {
  return index == kNoKeyIndex ? Key() : KeyOfBit(std::uint64_t{1} << index);
}

// Throws if the key is claimed under another name, or another key under this one. After the last
// release the name is still shown, but may be changed.
void ClaimKey(Key key, SourceLocation where);
void ReleaseKey(Key key);
KeySet ClaimedKeys();
std::optional<Key> FindClaimedKey(std::string_view name);

// Claim a free run-time key, or throw.
Key ClaimNewBackend(std::optional<Key> below, std::string_view name, SourceLocation where);
Key ClaimNewLayer(Key neighbour, bool above, std::string_view name, SourceLocation where);

// The keys whose rank is not that of their bits: the run-time layers, and the run-time backends
// that were last placed below a declared one. It takes no lock.
KeySet KeysOutOfOrder() noexcept;

// What an id from `key_name_ids` stands for. It takes no lock.
const char* KeyNameById(std::uint8_t id) noexcept;

void IncludeEverywhere(Key key, SourceLocation where);
void StopIncludingEverywhere(Key key);
std::optional<SourceLocation> WhereIncludedEverywhere(Key key);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_KEYS_KEY_REGISTRY_H_
