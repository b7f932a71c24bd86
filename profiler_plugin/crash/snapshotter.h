// The implementation of SnapshotOnSignal, which the KEYWAY_PROFILE capture uses too.

#ifndef KEYWAY_PROFILER_PLUGIN_CRASH_SNAPSHOTTER_H_
#define KEYWAY_PROFILER_PLUGIN_CRASH_SNAPSHOTTER_H_

#include <memory>

#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/output_names.h"

namespace keyway::profiler::internal {

// Writes a numbered snapshot of `session` whenever the process gets `signal`. Its contract is that
// of SnapshotOnSignal.
class Snapshotter {
 public:
  Snapshotter(const Session& session, int signal, OutputName name);
  Snapshotter(const Snapshotter&) = delete;
  Snapshotter& operator=(const Snapshotter&) = delete;
  ~Snapshotter();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CRASH_SNAPSHOTTER_H_
