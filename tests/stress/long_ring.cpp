// Makes a hundred million calls under a flight recorder, and fails if its memory grows.

#include <cstdint>
#include <iostream>

#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

int main() {
  constexpr std::uint64_t kCalls = 100'000'000;
  kp::Options options;
  options.ring_bytes = 1 << 20;
  kp::Session session(options);
  std::int64_t before = 0;
  for (std::uint64_t i = 0; i < kCalls; ++i) {
    if (i == kCalls / 100) before = ResidentBytes();
    leaf();
  }
  const std::int64_t growth = ResidentBytes() - before;
  const kp::Profile profile = session.Stop();
  std::cout << "grew by " << growth << " bytes, kept " << profile.events().size() << "\n";
  return growth < (1 << 19) && profile.events().size() + profile.dropped_events() == kCalls ? 0 : 1;
}
