#ifndef KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/support/mutex.h"

namespace keyway::profiler::cli {

// Provides the command's ReadOptions: damaged events are skipped, and a read that takes over half a
// second shows its progress on a terminal. The options may be used on several threads, for as long
// as this object lives.
class Reading {
 public:
  explicit Reading(bool with_details);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

  const ReadOptions& options() const { return options_; }

 private:
  void ShowProgress(const std::string& path, std::uint64_t read, std::uint64_t size);

  ReadOptions options_;
  support::Mutex mutex_;
  std::chrono::steady_clock::time_point next_show_ ABSL_GUARDED_BY(mutex_);
  bool is_shown_ ABSL_GUARDED_BY(mutex_) = false;
};

// Throws if `output` is one of `files`.
void RefuseToReplaceInput(const std::vector<std::string>& files, const std::string& output);

// The error for running out of memory while `path` is read.
Error OutOfMemory(const std::string& path);

// What a command has made of one file.
struct Digested {
  std::size_t hash = 0;  // As ReadTraceFile returns it.
  std::vector<std::string> warnings;
  std::function<void()> add;  // Adds the file's figures to the command's total.
};
// `place` is the file's position among all.
using Digest = std::function<Digested(internal::FileSource& file, int place)>;

// A Digest that reads a whole profile, and frees it once `reduce` has returned Digested::add.
Digest OfProfile(std::function<std::function<void()>(const Profile& profile)> reduce);

// Gives up to `jobs` files at once to `digest`, on any threads. Their `add` functions are called
// one at a time in the order of the files, so the total never varies. Returns the files' warnings,
// and one for each file that is given twice.
std::vector<std::string> ReadEach(const std::vector<std::string>& paths, bool with_details,
                                  int jobs, const Digest& digest);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
