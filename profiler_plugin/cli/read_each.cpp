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
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"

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
    auto data = std::make_unique<internal::ProfileData>();
    const std::size_t hash =
        internal::ReadTraceFile(files[place], static_cast<int>(place), reading.options(), *data);
    std::vector<std::string> own = data->warnings;
    return [&, place, hash, own = std::move(own),
            add = digest(internal::ProfileData::Finish(std::move(data)))] {
      add();
      if (const auto warning = twins.Add(files[place], hash)) warnings.push_back(*warning);
      warnings.insert(warnings.end(), own.begin(), own.end());
    };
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
