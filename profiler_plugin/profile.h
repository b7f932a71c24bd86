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

// A view of one Result: two pointers, and no copy of any field. It and the text that it returns are
// valid while any copy of its Profile lives, wherever that is moved, and on any thread. Accessors
// that return a vector build it on each call; the others are a load or two. What an event's kind
// does not have, or its session did not record, is empty.
class KinetoEvent {
 public:
  EventKind kind() const;
  std::string_view name() const;
  std::string_view overload() const;
  // The key at which an operator's call began, and its highest backend, to which that layer passes
  // it on. An operator of another runtime has neither.
  std::string_view dispatch_key() const;
  std::string_view backend() const;

  // Nanoseconds since the Unix epoch.
  std::int64_t start_ns() const;
  std::int64_t end_ns() const;
  std::int64_t duration_ns() const;

  // False if it was still running when the profile was taken, which is then its end.
  bool finished() const;
  // Whether it stands outside the tree: a scope that ended out of order or on another thread, or an
  // operator that overlapped another.
  bool is_async() const;

  // The operating system's id for the thread. For a device activity, its stream.
  std::int64_t thread_id() const;

  // The event that was open when this one began. For a device activity, the operator or scope that
  // launched it. For a worker's outermost event under a ScopedThreadState, the event that was open
  // where the state was captured. A profile's first call of children() takes time for all its
  // events.
  std::optional<KinetoEvent> parent() const;
  std::vector<KinetoEvent> children() const;

  // An operator or scope has an id of its own. A runtime call shares one with the activities that
  // it launched, and for those the linked id is that of the operator or scope. Zero means none.
  std::uint64_t correlation_id() const;
  std::uint64_t linked_correlation_id() const;

  // Shared by a forward event and its backward ones, which also know the forward one's thread.
  std::optional<std::int64_t> sequence_number() const;
  std::optional<std::int64_t> forward_thread_id() const;

  // The id of this graph, or of the innermost one around this event.
  std::optional<std::int64_t> graph_id() const;

  // An operator's arguments, and for each of them one part of its Input.
  std::vector<Input> inputs() const;
  std::vector<std::vector<std::int64_t>> shapes() const;
  std::vector<std::vector<std::int64_t>> strides() const;
  std::vector<std::string> dtypes() const;
  std::vector<std::string> scalar_inputs() const;

  // A scope's or a graph's arguments, in their order. An integer is unsigned only if it must be.
  using ArgumentValue = std::variant<std::int64_t, std::uint64_t, double, std::string>;
  std::vector<std::pair<std::string, ArgumentValue>> scope_arguments() const;

  std::uint64_t flops() const;

  // Of an allocation (negative for a free), a copy or a memset.
  std::int64_t bytes() const;

  // The device of an activity or of an allocation that is not the host's, and an activity's stream.
  std::optional<int> device() const;
  std::optional<std::int64_t> stream() const;

  // The stack, innermost first: the host's own if it gave one, and otherwise the C++ stack. That is
  // symbolised now, from the binaries' files.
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

// A profile's events in order of their start. It counts as a copy of the Profile, so a loop over
// `session.Stop().events()` is safe. Iterators are valid as a KinetoEvent is.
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

// One call of ReportCounter. The name is valid as a KinetoEvent is.
struct CounterSample {
  std::string_view name;
  std::int64_t time_ns;  // Since the Unix epoch.
  double value;
};

// One tree of Results, of about 70 bytes each. It never changes, so any thread may read it, and
// copies share it. It does not need its session, and needs the files of the code that it recorded
// only to name the frames of stacks.
class Profile {
 public:
  // With no events.
  Profile() = default;

  EventRange events() const;

  // In order of time.
  std::vector<CounterSample> counters() const;

  // How many events were lost: past the memory cap, overwritten in a ring, or dropped by a device.
  std::uint64_t dropped_events() const;

  // What is missing and why: each cause of those losses, and such as device activity on a machine
  // with no driver.
  std::vector<std::string> warnings() const;

 private:
  friend struct internal::ProfileData;
  std::shared_ptr<const internal::ProfileData> data_;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_PROFILE_H_
