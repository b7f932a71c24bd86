#include "keyway/profiler_plugin/capture/streamer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/stream_decoder.h"
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/growing_file.h"
#include "keyway/profiler_plugin/output/output_file.h"
#include "keyway/profiler_plugin/output/perfetto_stream.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/support/big_vector.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
namespace {

std::int64_t FirstNsOf(const Recording& recording) {
  const RecorderLock lock;
  return recording.first_sample().unix_ns;
}

}  // namespace

// One process's output file, and the state that lasts from one batch to the next.
class Streamer::File {
 public:
  File(Recording& recording, bool with_flops)
      : recording_(recording),
        with_flops_(with_flops),
        writer_(FirstNsOf(recording), RankFromEnvironment()) {}

  // Throws Error if the file cannot be written. Without an open file, every event is counted as
  // dropped.
  void Open(const std::string& pattern) {
    const std::string path = ExpandOutputName(pattern, RankFromEnvironment().rank);
    file_.emplace(path);
    writer_.Write(ProfileData::Of({}), false,
                  [this](std::string_view bytes) { file_->Write(bytes); });
    if (const int error = file_->Commit(); error != 0) {
      file_.reset();
      FailToWrite(path, error);
    }
  }
  // Sets the reason that the warning gives for events that were not written.
  void GiveUp(std::string_view reason) { problem_ = absl::StripPrefix(reason, "keyway: "); }

  void WriteBatch(bool is_last) noexcept {
    if (!support::Try(nullptr, [&] { DecodeAndWrite(is_last); })) {
      // The open events are forgotten, since the decoder may have been in the middle of updating
      // them.
      if (file_) file_->Abandon();
      writer_.OnBatchLost();
      decoder_.ForgetOpenEvents();
      has_lacked_memory_ = true;
    }
  }

  Profile Report() const {
    auto data = std::make_unique<ProfileData>();
    data->dropped_events = recorded_losses_ + unwritten_;
    data->warnings = warnings_;
    ExplainOwnLosses(data->warnings);
    return ProfileData::Finish(std::move(data));
  }

 private:
  void ExplainOwnLosses(std::vector<std::string>& warnings) const {
    if (unwritten_ > 0)
      warnings.push_back(absl::StrCat(unwritten_, " event(s) were dropped: ", problem_));
    if (has_lacked_memory_)
      warnings.emplace_back(
          "Some events are missing, and not counted: the system had no memory to write them.");
  }

  // Puts in `batch` the losses that the file has not yet been told of.
  void AddLosses(const Committed& committed, bool is_last, ProfileData& batch) {
    recorded_losses_ = committed.losses.total() + decoder_.oddities().unusable_counters;
    batch.dropped_events = recorded_losses_ + unwritten_ - reported_losses_;
    for (std::string& warning : std::exchange(batch.warnings, {})) {
      if (std::count(warnings_.begin(), warnings_.end(), warning) == 0)
        warnings_.push_back(std::move(warning));
    }
    if (is_last) {
      ExplainRecording(committed, decoder_.oddities(), warnings_);
      batch.warnings = warnings_;
      ExplainOwnLosses(batch.warnings);
    } else if (reported_losses_ == 0 && batch.dropped_events > 0) {
      // Warn at the first loss, since the process may die before it writes the last batch.
      batch.warnings = {
          "Events were dropped while this file was being streamed, as they are if the disk is slow "
          "or full."};
    }
  }

  void DecodeAndWrite(bool is_last) {
    {
      const RecorderLock lock;
      recording_.FindGoneThreads(16);
    }
    Committed committed(recording_, /*stop=*/false);
    auto made = std::make_unique<ProfileData>();
    made->process_name = program_invocation_short_name;
    made->results = std::move(spare_);
    decoder_.Decode(committed, *latest_, is_last, *made);
    if (with_flops_) CountFlops(*made);
    AddLosses(committed, is_last, *made);
    made->Derive();
    spare_ = std::move(std::exchange(latest_, std::move(made))->results);
    // The Results' memory is reused, since faulting in fresh pages costs as much as decoding does.
    // But memory that only a burst needed is given back.
    if (spare_.capacity() > (4 * latest_->results.size()) + 4096)
      spare_ = support::BigVector<Result>();
    spare_.clear();
    {
      const RecorderLock lock;
      for (const std::uint64_t token_prefix : decoder_.spent_logs())
        recording_.Forget(token_prefix);
    }
    Write(*latest_, is_last);
  }

  void Write(const ProfileData& batch, bool is_last) {
    if (file_) {
      writer_.Write(batch, is_last, [this](std::string_view bytes) { file_->Write(bytes); });
      const int error = file_->Commit();
      if (error == 0) return static_cast<void>(reported_losses_ += batch.dropped_events);
      writer_.OnBatchLost();
      problem_ = absl::StrCat("the file could not be written: ", support::ErrorText(error), ".");
    }
    const std::uint64_t count =
        batch.counters.size() +
        std::count_if(batch.results.begin(), batch.results.end(),
                      [is_last](const Result& result) { return result.finished || is_last; });
    unwritten_ += count;
    if (!file_ || !is_last || count == 0) return;
    // The last batch did not fit, but there may still be room for a note of the losses.
    ProfileData losses;
    losses.dropped_events = recorded_losses_ + unwritten_ - reported_losses_;
    losses.warnings = Report().warnings();
    Write(losses, is_last);
  }

  Recording& recording_;
  const bool with_flops_;
  std::optional<GrowingFile> file_;
  StreamDecoder decoder_;
  PerfettoStream writer_;
  // The latest batch, which holds the events that are still open.
  std::unique_ptr<ProfileData> latest_ = std::make_unique<ProfileData>();
  support::BigVector<Result> spare_;  // The memory of the batch before that, for the next one.

  std::uint64_t recorded_losses_ = 0;  // Events that the recorder or the decoder dropped.
  std::uint64_t unwritten_ = 0;        // Events that were decoded, but could not be written.
  std::uint64_t reported_losses_ = 0;  // How many of both kinds the file has been told of.
  std::string problem_;  // Why events could not be written, the last time that happened.
  bool has_lacked_memory_ = false;
  std::vector<std::string> warnings_;
};

Streamer::Streamer(Recording& recording, const std::string& pattern, bool with_flops)
    : recording_(recording),
      // Absolute, since the program may change its working directory before it forks.
      pattern_(std::filesystem::absolute(pattern)),
      with_flops_(with_flops),
      file_(std::make_unique<File>(recording, with_flops)),
      owner_(getpid()) {
  file_->Open(pattern_);
  thread_.emplace("stream", bell_,
                  [this] { support::Try(nullptr, [this] { OwnFile().WriteBatch(false); }); });
}

Streamer::~Streamer() {
  thread_.reset();
  // A forked child leaks its parent's File, which may be half changed.
  if (owner_ != getpid()) {
    [[maybe_unused]] const File* const parents = file_.release();
  }
}

Streamer::File& Streamer::OwnFile() {
  if (owner_ == getpid()) return *file_;
  auto own = std::make_unique<File>(recording_, with_flops_);
  std::string problem = "they are a forked process's. Put %p in the stream's name.";
  if (absl::StrContains(pattern_, "%p")) support::Try(&problem, [&] { own->Open(pattern_); });
  own->GiveUp(problem);
  [[maybe_unused]] const File* const parents = file_.release();
  owner_ = getpid();
  return *(file_ = std::move(own));
}

Profile Streamer::Finish() {
  thread_.reset();
  OwnFile().WriteBatch(true);
  return file_->Report();
}

}  // namespace keyway::profiler::internal
