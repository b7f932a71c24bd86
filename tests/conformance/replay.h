// Replays one dispatch case through the public API.
//
// Priority is B0 < B1 < B2 (backends) < L0 < L1 < L2 < L3 (layers). A set is written "L2+B0", or
// "-" if it is empty, and lists are separated by spaces.

#ifndef KEYWAY_TESTS_CONFORMANCE_REPLAY_H_
#define KEYWAY_TESTS_CONFORMANCE_REPLAY_H_

#include <array>
#include <string>

namespace conformance {

inline constexpr std::array<const char*, 7> kKeyNames = {"B0", "B1", "B2", "L0", "L1", "L2", "L3"};

struct Case {
  // Registrations, numbered from 0: kernel:K, fallthrough:K, default, fallback:K,
  // fallback_fallthrough:K, composite:SET, and remove:N, which undoes step N. A later one
  // overrides. K may be a layer and a backend, as in L0/B1.
  std::string steps;
  std::string args;  // The set of each argument, of which there may be up to three.
  std::string include;
  std::string exclude;
};

struct Result {
  // "N@SET" for each kernel that ran: its step and its keys. One at a layer redispatches, unless it
  // is a composite.
  std::string ran;
  std::string outcome;  // "ok" or "error: no kernel at key K".
};

// Throws keyway::Error if the case is malformed.
Result Replay(const Case& test);

}  // namespace conformance

#endif  // KEYWAY_TESTS_CONFORMANCE_REPLAY_H_
