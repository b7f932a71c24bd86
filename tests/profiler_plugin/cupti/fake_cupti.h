// A stand-in for libcupti and libcuda, built on their real headers, for machines without a GPU. It
// checks the documented call order and buffer ownership, holds device work back until its device is
// synchronised, and delivers records shuffled across buffers, from a thread of its own.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_CUPTI_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_CUPTI_H_

#include <cstdint>
#include <string>
#include <vector>

namespace fake_cupti {

struct Work {
  enum class Kind : std::uint8_t { kKernel, kCopy, kMemset, kPeerCopy };

  std::string name;  // Of a kernel.
  std::int64_t duration_ns = 1000;
  Kind kind = Kind::kKernel;
  std::uint32_t device = 0;
  std::uint32_t stream = 7;
  bool has_times = true;
};

enum class Call : std::uint8_t { kLaunchKernel, kGraphLaunch, kDriverLaunch, kGetDevice, kNone };

// One API call on this thread, and the work that it starts. With kNone, the work alone.
void Launch(Call call, const std::vector<Work>& work);

struct Behaviour {
  std::uint32_t version = 130001;
  bool held_by_another_tool = false;
  int failing_kind = -1;
  bool delivers_a_foreign_buffer = false;
  bool ends_in_an_unfinished_record = false;
  // Takes a buffer for each record, as if each came from a new thread, and returns none until the
  // end.
  bool hoards_buffers = false;
};
void Reset(const Behaviour& behaviour = {});

// The rules that have been broken since the last Reset, and whatever is still not undone.
std::vector<std::string> Violations();

}  // namespace fake_cupti

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_CUPTI_H_
