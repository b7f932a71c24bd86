// Runs each mode that can stay on for a long time, and fails if its memory grows or its counts are
// off.

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <thread>

#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/shell.h"

namespace {

// Calls `work(i)` that many times. The first tenth may take memory.
template <class Work>
bool StaysWithin(std::int64_t bytes, const char* what, std::int64_t count, Work work) {
  std::int64_t before = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == count / 10) before = ResidentBytes();
    work(i);
  }
  const std::int64_t growth = ResidentBytes() - before;
  std::cout << what << " grew by " << growth << " bytes\n";
  return growth < bytes;
}

bool Ring() {
  constexpr std::uint64_t kCalls = 100'000'000;
  kp::Options options;
  options.ring_bytes = 1 << 20;
  kp::Session session(options);
  const bool is_flat = StaysWithin(1 << 19, "a ring", kCalls, [](std::int64_t) { leaf(); });
  const kp::Profile profile = session.Stop();
  return is_flat && profile.events().size() + profile.dropped_events() == kCalls;
}

bool Statistics() {
  const kp::Statistics statistics;
  return StaysWithin(1 << 19, "statistics", 100'000'000, [](std::int64_t) { leaf(); }) &&
         StaysWithin(1 << 19, "statistics of threads", 100'000,
                     [](std::int64_t) { std::thread([] { leaf(); }).join(); }) &&
         RowNamed(statistics.Read(), "leaf").count == 100'100'000;
}

// Without care, each of these threads and names would leave a kilobyte or so behind.
bool Stream() {
  kp::Options options;
  options.stream_to = TempPath("null.pftrace");
  std::filesystem::create_symlink("/dev/null", options.stream_to);
  kp::Session session(options);
  const bool is_flat = StaysWithin(32 << 20, "a stream", 100'000, [](std::int64_t i) {
    const keyway::Scope scope(std::to_string(i) + std::string(500, 'x'), {{"id", i}});
    std::thread([] { leaf(); }).join();
  });
  return is_flat && session.Stop().dropped_events() == 0;
}

}  // namespace

int main() { return Ring() && Statistics() && Stream() ? 0 : 1; }
