#include "keyway/profiler_plugin/cli/read_each.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <future>
#include <iostream>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {

using Clock = std::chrono::steady_clock;

Reading::Reading(bool with_details) : next_show_(Clock::now() + std::chrono::milliseconds(500)) {
  options_.with_details = with_details;
  options_.skip_broken_events = true;
  if (isatty(STDERR_FILENO) == 0) return;
  options_.on_progress = [this](const std::string& path, std::uint64_t read, std::uint64_t size) {
    ShowProgress(path, read, size);
  };
}

Reading::~Reading() {
  if (is_shown_) std::cerr << "\r\x1b[K";
}

void Reading::ShowProgress(const std::string& path, std::uint64_t read, std::uint64_t size) {
  const support::MutexLock lock(mutex_);
  if (Clock::now() < next_show_) return;
  next_show_ = Clock::now() + std::chrono::milliseconds(100);
  is_shown_ = true;
  std::cerr << "\r\x1b[KReading " << internal::FitNames({path.substr(path.rfind('/') + 1)}, 60)[0]
            << ": "
            << (size != 0 ? absl::StrCat(100 * read / size, "%")
                          : absl::StrCat(read >> 20, " MiB"));
}

void RefuseToReplaceInput(const std::vector<std::string>& files, const std::string& output) {
  std::error_code ignored;
  for (const std::string& file : files) {
    if (std::filesystem::equivalent(file, output, ignored))
      throw Error("keyway-trace: that would replace its own input. Give another name.");
  }
}

Error OutOfMemory(const std::string& path) {
  return Error(
      absl::StrCat("keyway-trace: out of memory while reading '", support::Printable(path),
                   "', which takes about 80 bytes an event. Of a stream, cut a part with `convert "
                   "--time-ms=FROM-TO`, "
                   "or take its `summary`: those need little. For several files, try --jobs=1."));
}

Digest OfProfile(std::function<std::function<void()>(const Profile& profile)> reduce) {
  return [reduce = std::move(reduce)](internal::FileSource& file, int place) {
    auto data = std::make_unique<internal::ProfileData>();
    Digested digested{internal::ReadTraceFile(file, place, *data), data->warnings, nullptr};
    digested.add = reduce(internal::ProfileData::Finish(std::move(data)));
    return digested;
  };
}

std::vector<std::string> ReadEach(const std::vector<std::string>& paths, bool with_details,
                                  int jobs, const Digest& digest) {
  const internal::TraceFiles found = internal::FindTraceFiles(paths);
  const std::vector<std::string>& files = found.paths;
  const Reading reading(with_details);
  std::atomic<std::size_t> next_to_read{0};

  std::mutex mutex;  // Guards the variables below it.
  std::condition_variable turn_has_passed;
  std::size_t next_to_add = 0;
  std::exception_ptr failure;
  internal::TwinCheck twins;
  std::vector<std::string> warnings = found.warnings;

  const auto read_one = [&](std::size_t place) -> std::function<void()> {
    try {
      internal::FileSource file(files[place], reading.options());
      return [&, place, own = digest(file, static_cast<int>(place))] {
        own.add();
        if (const auto warning = twins.Add(files[place], own.hash)) warnings.push_back(*warning);
        warnings.insert(warnings.end(), own.warnings.begin(), own.warnings.end());
      };
    } catch (const std::bad_alloc&) {
      throw OutOfMemory(files[place]);
    }
  };
  const auto work = [&] {
    for (std::size_t place = next_to_read++; place < files.size(); place = next_to_read++) {
      // The future holds the function, or else what reading threw.
      std::future<std::function<void()>> add = std::async(std::launch::deferred, read_one, place);
      add.wait();
      std::unique_lock lock(mutex);
      turn_has_passed.wait(lock, [&] { return next_to_add == place; });
      try {
        if (failure == nullptr) add.get()();
      } catch (...) {
        failure = std::current_exception();
      }
      ++next_to_add;
      turn_has_passed.notify_all();
      if (failure != nullptr) return;
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min<std::size_t>(jobs, files.size()); ++i)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  helpers.clear();
  if (failure != nullptr) std::rethrow_exception(failure);
  return warnings;
}

}  // namespace keyway::profiler::cli
