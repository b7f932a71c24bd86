// The interface through which a vendor's activity tracing plugs in. @keyway//:cupti implements it.

#ifndef KEYWAY_PROFILER_PLUGIN_DEVICE_TRACER_H_
#define KEYWAY_PROFILER_PLUGIN_DEVICE_TRACER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace keyway::profiler {

// What a device did during a session, in any order. Times are CLOCK_MONOTONIC in nanoseconds. A
// record with a zero time, or one that ends before it starts, is dropped and counted.
struct DeviceTrace {
  // Keys and values for the exported trace.
  using Value = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>>;
  using Attributes = std::vector<std::pair<std::string, Value>>;

  // A call that the host made to the runtime or the driver.
  struct Call {
    std::uint32_t name = 0;  // An index into `names`.
    bool is_driver = false;
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
    std::int64_t thread_id = 0;  // As gettid() gives it.
    std::uint64_t correlation_id = 0;
    std::uint64_t external_id = 0;  // The innermost id pushed on that thread, or 0.
    std::uint32_t attributes = 0;   // An index into `attributes`.
  };

  // Work that ran on the device.
  struct Activity {
    enum class Kind : unsigned char { kKernel, kCopy, kMemset };
    Kind kind = Kind::kKernel;
    std::uint32_t name = 0;
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
    int device = 0;
    std::int64_t stream = 0;
    // That of the Call that launched it, or 0. One Call may launch many.
    std::uint64_t correlation_id = 0;
    std::int64_t bytes = 0;
    std::uint32_t attributes = 0;
  };

  std::vector<Call> calls;
  std::vector<Activity> activities;
  // Calls and activities refer to these by index. The first set of attributes is the empty one.
  std::vector<std::string> names;
  std::vector<Attributes> attributes{1};

  std::vector<Attributes> device_properties;
  std::uint64_t dropped_records = 0;
  std::vector<std::string> warnings;
};

struct DeviceOptions {
  // Whether stopping waits for device work that is still running, which is otherwise lost. The wait
  // never disturbs the program. Turn it off if some kernel runs for ever.
  bool wait_at_stop = true;
  // Whether stopping also detaches the vendor's library, which otherwise can go on slowing
  // launches. No other thread may use the device meanwhile.
  bool tear_down = false;
};

// One session at a time holds a tracer, so Start and Stop alternate and never overlap.
class DeviceTracer {
 public:
  // Called before each Start, on the same thread. Copy what is needed. It may throw as Start does.
  virtual void Configure(const DeviceOptions& /*options*/) {}
  // Throws an exception that says why, if the device cannot be traced.
  virtual void Start() = 0;
  // Waits for the device's work, unless the options say not to, and returns all that has finished.
  virtual DeviceTrace Stop() = 0;

  // Called at the start and the end of each operator and scope, on the event's own thread, and so
  // on many threads at once. A Pop follows each Push that returned true, even after Stop, unless
  // the event ends on another thread.
  virtual bool PushExternalId(std::uint64_t id) noexcept = 0;
  virtual void PopExternalId() noexcept = 0;

 protected:
  ~DeviceTracer() = default;
};

// Makes `tracer` the one for sessions whose Options::device is `name`, in place of any other. It
// must never be destroyed or unloaded. Safe on any thread, and before main.
void RegisterDeviceTracer(std::string_view name, DeviceTracer& tracer);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_DEVICE_TRACER_H_
