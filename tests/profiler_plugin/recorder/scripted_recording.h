// A recording that a test writes by hand: any number of threads on one, and a clock that it sets.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_RECORDER_SCRIPTED_RECORDING_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_RECORDER_SCRIPTED_RECORDING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

class ScriptedRecording {
 public:
  using Options = keyway::profiler::internal::RecordingOptions;
  using Thread = keyway::profiler::internal::ThreadLog*;
  using Token = std::uint64_t;

  // With a cap that is out of reach.
  static Options Roomy();

  explicit ScriptedRecording(const Options& options = Roomy());
  ScriptedRecording(const ScriptedRecording&) = delete;
  ScriptedRecording& operator=(const ScriptedRecording&) = delete;
  ~ScriptedRecording();

  // Threads get the ids 1, 2 and so on after kFirstThreadId, which no real one has. Null if
  // refused.
  static constexpr std::int64_t kFirstThreadId = 100'000'000;
  Thread AddThread();
  void EndThread(Thread thread);

  // Each first moves the clock on by a nanosecond. A token is zero if the event was dropped.
  Token StartScope(Thread thread, std::string_view name);
  // It is named "leaf". If `fiber` is not zero, that is its stack pointer.
  Token StartOperator(Thread thread, std::uintptr_t fiber = 0);
  void End(Thread thread, Token token);
  void Step(Thread thread, std::int64_t finished_step);
  void Allocate(Thread thread, std::int64_t bytes, int device);

  // The clock, on which a tick is a nanosecond since the epoch.
  std::int64_t now() const { return static_cast<std::int64_t>(ticks_); }
  void Wait(std::uint64_t ns) { ticks_ += ns; }

  // What all the logs' chunks take.
  std::size_t bytes() const;

  // What has been recorded so far, or for a stream since the last call.
  std::unique_ptr<keyway::profiler::internal::Committed> Take();
  keyway::profiler::Profile Snapshot();

 private:
  keyway::profiler::internal::Word* Reserve(Thread thread, std::size_t words);
  void AddInstant(Thread thread, keyway::profiler::internal::Tag tag, std::string_view bytes);

  keyway::profiler::internal::Recording& recording_;
  std::vector<Thread> threads_;
  std::int64_t threads_added_ = 0;
  std::uint64_t ticks_ = 0;
};

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_RECORDER_SCRIPTED_RECORDING_H_
