// A finished profile, and views of its events.

#ifndef KEYWAY_PROFILER_PLUGIN_PROFILE_H_
#define KEYWAY_PROFILER_PLUGIN_PROFILE_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "keyway/dispatcher/version.h"
#include "keyway/profiler_plugin/input.h"

namespace keyway::profiler {

namespace internal {
struct ProfileData;
class Result;
}  // namespace internal

enum class EventKind : unsigned char {
  kOperator,
  kScope,  // A Scope, or a profiler step.
  kGraph,
  kAllocation,      // An allocation or a free. It has no duration.
  kDeviceActivity,  // A kernel, a copy or a memset.
  kRuntimeCall,     // A call to a device's runtime or driver.
};

// A view of one event in a Profile. It holds two pointers, and copies none of the event's fields.
// The view, and any string_view that it returns, stay valid while any copy of the Profile lives,
// even if that copy is moved. Any thread may use them.
//
// Accessors that return a vector build it on each call; the others cost a load or two. An accessor
// returns an empty value or zero if the field does not apply to the event's kind, or if the session
// did not record the field.
class KinetoEvent {
 public:
  EventKind kind() const;
  std::string_view name() const;
  std::string_view overload() const;
  // dispatch_key() is the key at which an operator's call began. backend() is the backend whose
  // kernel ran, below any layers and fallbacks. fell_back_from() is the backend that had only a
  // fallback for the call, if one did. All are empty for an operator of another runtime.
  std::string_view dispatch_key() const;
  std::string_view backend() const;
  std::string_view fell_back_from() const;

  // Nanoseconds since the Unix epoch.
  std::int64_t start_ns() const;
  std::int64_t end_ns() const;
  std::int64_t duration_ns() const;

  // False if the event was still running when the profile was taken. end_ns() is then the time at
  // which the profile was taken.
  bool finished() const;
  // Whether the event is left out of its thread's tree because it does not nest. This is so for a
  // scope that ended out of order or on another thread, and for an operator that overlapped
  // another.
  bool is_async() const;

  // The operating system's id for the thread. For a device activity, its stream.
  std::int64_t thread_id() const;

  // The parent is the event that was open when this one began. For a device activity, it is the
  // operator or scope that launched the activity. For a worker's outermost event under a
  // ScopedThreadState, it is the event that was open where the state was captured. The first call
  // of children() on a profile builds an index, in time proportional to the number of events.
  std::optional<KinetoEvent> parent() const;
  std::vector<KinetoEvent> children() const;

  // Each operator or scope has a correlation id of its own. A runtime call shares its id with the
  // activities that it launched. For such a call or activity, the linked id is the correlation id
  // of the operator or scope that it belongs to. Zero means that there is no id.
  std::uint64_t correlation_id() const;
  std::uint64_t linked_correlation_id() const;

  // A forward event and its backward events have the same sequence number. For a backward event,
  // forward_thread_id() is the forward event's thread, if that event is in the profile.
  std::optional<std::int64_t> sequence_number() const;
  std::optional<std::int64_t> forward_thread_id() const;

  // The id of this graph, or of the innermost one around this event.
  std::optional<std::int64_t> graph_id() const;

  // inputs() returns an operator's arguments. Each of the other four returns one field of every
  // Input: `sizes`, `strides`, `dtype` and `text` respectively.
  std::vector<Input> inputs() const;
  std::vector<std::vector<std::int64_t>> shapes() const;
  std::vector<std::vector<std::int64_t>> strides() const;
  std::vector<std::string> dtypes() const;
  std::vector<std::string> scalar_inputs() const;

  // A scope's or a graph's arguments, in the order they were given. An integer is a uint64_t only
  // if it is too large for an int64_t.
  using ArgumentValue = std::variant<std::int64_t, std::uint64_t, double, std::string>;
  std::vector<std::pair<std::string, ArgumentValue>> scope_arguments() const;

  std::uint64_t flops() const;

  // The size of an allocation (negative for a free), a copy or a memset.
  std::int64_t bytes() const;

  // device() is set for a device activity, and for an allocation of device memory. stream() is set
  // only for a device activity.
  std::optional<int> device() const;
  std::optional<std::int64_t> stream() const;

  // The call stack, innermost frame first. It is the stack that the host runtime supplied, if any,
  // and otherwise the C++ stack. A C++ stack is symbolised by this call, from the binaries' files.
  std::vector<std::string> stack() const;

  friend bool operator==(KinetoEvent a, KinetoEvent b) { return a.result_ == b.result_; }
  friend bool operator!=(KinetoEvent a, KinetoEvent b) { return a.result_ != b.result_; }

 private:
  friend struct internal::ProfileData;
  KinetoEvent(const internal::ProfileData* data, const internal::Result* result)
      : data_(data), result_(result) {}

  const internal::ProfileData* data_;
  const internal::Result* result_;
};

// A profile's events, sorted by start time. The range keeps the profile's data alive as a copy of
// the Profile would, so a loop over `session.Stop().events()` is safe. Its iterators stay valid for
// as long as a KinetoEvent does.
class EventRange {
 public:
  class Iterator;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  KinetoEvent operator[](std::size_t index) const;
  Iterator begin() const;
  Iterator end() const;

 private:
  friend class Profile;
  EventRange(std::shared_ptr<const internal::ProfileData> data, std::size_t size)
      : data_(std::move(data)), size_(size) {}

  std::shared_ptr<const internal::ProfileData> data_;
  std::size_t size_;
};

class EventRange::Iterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = KinetoEvent;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = KinetoEvent;

  KinetoEvent operator*() const;
  Iterator& operator++() {
    ++index_;
    return *this;
  }
  Iterator operator++(int) { return {data_, index_++}; }
  friend bool operator==(const Iterator& a, const Iterator& b) { return a.index_ == b.index_; }
  friend bool operator!=(const Iterator& a, const Iterator& b) { return a.index_ != b.index_; }

 private:
  friend class EventRange;
  Iterator(const internal::ProfileData* data, std::size_t index) : data_(data), index_(index) {}

  const internal::ProfileData* data_;
  std::size_t index_;
};

inline EventRange::Iterator EventRange::begin() const { return {data_.get(), 0}; }
inline EventRange::Iterator EventRange::end() const { return {data_.get(), size_}; }
inline KinetoEvent EventRange::operator[](std::size_t index) const {
  return *Iterator(data_.get(), index);
}

// The value from one call of ReportCounter, or an allocator's total. `name` is valid while any copy
// of the Profile lives.
struct CounterSample {
  std::string_view name;
  std::int64_t time_ns;  // Since the Unix epoch.
  double value;
};

// A tree of recorded events. A Profile never changes, so any thread may read it, and copies share
// the same data. It may outlive its session. It needs the binaries of the recorded code only to
// symbolise stacks.
class Profile {
 public:
  // An empty profile.
  Profile() = default;

  // A session's profile holds only its records, at 8 bytes for a plain event. The first call builds
  // the events, in about 30 ns and 70 bytes each, and throws Error if memory runs out.
  EventRange events() const;

  // The samples of all counters, sorted by time. It builds the events too.
  std::vector<CounterSample> counters() const;

  // How many events were lost: past the memory cap, overwritten in a ring, or dropped by a device.
  std::uint64_t dropped_events() const;

  // Messages that say what is missing from the profile and why. There is one for each cause of
  // dropped events, and others for problems such as asking for device activity on a machine with no
  // driver.
  std::vector<std::string> warnings() const;

 private:
  friend struct internal::ProfileData;
  std::shared_ptr<const internal::ProfileData> data_;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_PROFILE_H_
