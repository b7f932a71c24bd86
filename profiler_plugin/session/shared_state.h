// What the processes of one run keep in memory that they share. Any of them may be killed at any
// moment, so each change becomes visible by a single store.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_SHARED_STATE_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_SHARED_STATE_H_

#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/support/processes.h"

namespace keyway::profiler::internal {

// Up to `kCapacity` bytes, which one process at a time replaces. It is never constructed: it starts
// as zeroed pages, of which only those that are touched take memory.
template <std::size_t kCapacity>
class SharedBytes {
 public:
  std::string_view get() const {
    const Copy& copy = copies_[current_ % 2];
    return {copy.bytes.data(), copy.size <= kCapacity ? copy.size : 0};
  }

  // Returns false, and changes nothing, if `bytes` does not fit.
  bool set(std::string_view bytes) {
    if (bytes.size() > kCapacity) return false;
    Copy& spare = copies_[(current_ + 1) % 2];
    spare.size = bytes.copy(spare.bytes.data(), bytes.size());
    ++current_;
    return true;
  }

 private:
  struct Copy {
    std::size_t size;
    std::array<char, kCapacity> bytes;
  };
  std::atomic<unsigned> current_;
  std::array<Copy, 2> copies_;
};

// Room for an encoded Summary. A row takes about a kilobyte.
using SharedSummary = SharedBytes<std::size_t{16} << 20>;

// Maps zeroed memory that forked children will share. Throws std::bad_alloc.
void* MapForForks(std::size_t bytes);
void UnmapForForks(void* memory, std::size_t bytes);

// Lets a daemon go on with the file of the process that it was forked from. The file's writer
// leaves here what its heir will need, of which `State` is the part that depends on the kind of
// file.
template <class State>
class Inheritance {
 public:
  // The calling process is the writer.
  Inheritance() : shared_(::new (MapForForks(sizeof(Shared))) Shared) {
    shared_->writer = getpid();
  }
  Inheritance(const Inheritance&) = delete;
  Inheritance& operator=(const Inheritance&) = delete;
  ~Inheritance() { UnmapForForks(shared_, sizeof(Shared)); }

  bool is_writer() const { return shared_->writer == getpid(); }

  // Makes this process the writer, if the last one has ended and no other has taken its place. A
  // name with %p belongs to one process alone.
  bool TryInherit(const OutputName& name) {
    pid_t writer = shared_->writer;
    return !name.names_each_process() && support::HasEnded(writer) &&
           shared_->writer.compare_exchange_strong(writer, getpid());
  }

  // Only the writer may use these. The name's path is empty until there is a file.
  State& state() const { return shared_->state; }
  OwnName name() const {
    return {std::string(shared_->path.get()), shared_->is_as_given, shared_->has_process_id,
            shared_->written_ns};
  }
  void set_name(const OwnName& name) {
    shared_->is_as_given = name.is_as_given;
    shared_->has_process_id = name.has_process_id;
    shared_->written_ns = name.written_ns;
    shared_->path.set(name.path);
  }

 private:
  struct Shared {
    std::atomic<pid_t> writer;
    bool is_as_given;
    bool has_process_id;
    std::int64_t written_ns;
    SharedBytes<PATH_MAX> path;
    State state;
  };

  Shared* const shared_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_SHARED_STATE_H_
