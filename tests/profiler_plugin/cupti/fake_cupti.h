// A stand-in for libcupti and libcuda, built on their real headers, for machines without a GPU. It
// checks the documented call order and buffer ownership, holds device work back until its device is
// synchronised or CUPTI has been asked for it three times, and delivers records shuffled across
// buffers, from a thread of its own.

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
  int grid = 200;
  int shared_bytes = 48;
};

enum class Call : std::uint8_t {
  kNone,
  kLaunchKernel,
  kGraphLaunch,
  kDriverLaunch,
  kGetDevice,
  kSynchronize,
  kGetContext,
  kBeginCapture,
  kBeginRecapture,
  kEndCapture,
  kInstantiate
};

// One API call on this thread, and the work that it starts. With kNone, the work alone. The first
// launch or capture since a Reset initialises the driver.
void Launch(Call call, const std::vector<Work>& work);

// A call of cudaStreamSynchronize that takes this long.
void Wait(std::int64_t ns);

// A graph capture on this thread. Its end returns false if a wait for a device has broken it.
void BeginCapture(bool is_recapture = false);
bool EndCapture();

// Makes a graph ready to launch, from the host or also from a device.
void Instantiate(bool for_device_launch);

// As cudaDeviceSynchronize, for each device.
void Synchronize();

struct Behaviour {
  std::uint32_t version = 130101;
  int subscribe_error = 0;
  int failing_kind = -1;
  int wait_error = 0;
  int flush_error = 0;
  bool can_filter_calls = true;
  std::int64_t clock_error_ns = 0;  // What it adds to the times of the clock that it is given.
  bool delivers_a_foreign_buffer = false;
  bool ends_in_an_unfinished_record = false;
  // At each flush that is not forced, the program launches two kernels, of which one never
  // finishes.
  bool goes_on_launching = false;
  // Takes a buffer for each record, as if each came from a new thread, and returns none until a
  // flush.
  bool hoards_buffers = false;
};
void Reset(const Behaviour& behaviour = {});

// Since the last Reset.
struct Counts {
  int subscriptions = 0;
  int call_records = 0;
  int flushes_while_tracing = 0;
  int finalizations = 0;
  int synchronizations = 0;
};
Counts CountsSoFar();

// The rules that have been broken since the last Reset, and whatever is still not undone.
std::vector<std::string> Violations();

}  // namespace fake_cupti

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_CUPTI_H_
