#ifndef KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader.h"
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

// Reduces one file's profile to what a command needs, and returns a function that adds the result
// to the command's total.
using Digest = std::function<std::function<void()>(const Profile& profile)>;

// Reads up to `jobs` files at once. Each profile goes to `digest`, on any thread, and is then
// freed. The functions that `digest` returns are called one at a time in the order of the files, so
// the total never varies. Returns the files' warnings, and one for each file that is given twice.
std::vector<std::string> ReadEach(const std::vector<std::string>& paths, bool with_details,
                                  int jobs, const Digest& digest);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
