#ifndef KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader.h"

namespace keyway::profiler::cli {

// Options that skip any damaged event and, on a terminal, show how far reading has got once that
// has taken half a second. They may be used on several threads, for as long as this lives.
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
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_show_;
  bool is_shown_ = false;
};

// Throws if `output` is one of `files`.
void RefuseToReplaceInput(const std::vector<std::string>& files, const std::string& output);

// Takes what it needs from one file's profile, and returns a function that adds that to the whole.
using Digest = std::function<std::function<void()>(const Profile& profile)>;

// Reads up to `jobs` files at once, and frees each when `digest` has seen it, on any thread. What
// that returns is called in the order of the files, and one at a time, so the result never varies.
// Returns the files' warnings, and those about files that are given twice.
std::vector<std::string> ReadEach(const std::vector<std::string>& paths, bool with_details,
                                  int jobs, const Digest& digest);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_READ_EACH_H_
