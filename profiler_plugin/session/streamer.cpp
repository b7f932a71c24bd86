#include "keyway/profiler_plugin/session/streamer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/stream_decoder.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/files/growing_file.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_stream.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/session/output_names.h"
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
  explicit File(Streamer& streamer)
      : recording_(streamer.recording_),
        pattern_(streamer.name_),
        inheritance_(streamer.inheritance_),
        with_flops_(streamer.with_flops_) {}

  const std::optional<OwnName>& name() const { return name_; }

  // Throws Error if the file cannot be written. Without an open file, every event is counted as
  // dropped.
  void Open() {
    has_tried_to_open_ = true;
    if (inheritance_.TryInherit(pattern_) &&
        file_.Continue(inheritance_.name().path, inheritance_.state().size)) {
      const Progress progress = inheritance_.state();
      decoder_.set_next_id(progress.next_id);
      return StartWriting(inheritance_.name(), progress.batch_count);
    }
    StartWriting(pattern_.Claim([this](const OwnName& name) {
      return file_.Create(name.path, pattern_.keep_since_ns());
    }),
                 0);
  }

  void CloseInChild() noexcept { file_.Close(); }

  void WriteBatch(bool is_last) noexcept {
    if (!support::Try(nullptr, [&] { DecodeAndWrite(is_last); })) {
      // The open events are forgotten, since the decoder may have been in the middle of updating
      // them.
      if (name_) file_.Abandon();
      if (name_) writer_->OnBatchLost();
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
  void StartWriting(OwnName name, std::uint64_t batch_count) {
    writer_.emplace(FirstNsOf(recording_), pattern_.TraceOptionsFor(name), batch_count);
    if (const int error = Append(ProfileData::Of({}), false); error != 0)
      FailToWrite(name.path, error);
    if (inheritance_.is_writer()) inheritance_.set_name(name);
    name_ = std::move(name);
  }

  // Writes a batch whole or not at all. Returns 0, or else an errno value.
  int Append(const ProfileData& batch, bool is_last) {
    writer_->Write(batch, is_last, [this](std::string_view bytes) { file_.Write(bytes); });
    const int error = file_.Commit();
    if (inheritance_.is_writer())
      inheritance_.state() = {file_.size(), writer_->batch_count(), decoder_.next_id()};
    return error;
  }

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
    if (!has_tried_to_open_) {
      if (committed.logs.empty()) return;
      if (std::string error; !support::Try(&error, [this] { Open(); }))
        problem_ = absl::StripPrefix(error, "keyway: ");
    }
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
    if (name_) {
      const int error = Append(batch, is_last);
      if (error == 0) return static_cast<void>(reported_losses_ += batch.dropped_events);
      writer_->OnBatchLost();
      problem_ = absl::StrCat("the file could not be written: ", support::ErrorText(error), ".");
    }
    const std::uint64_t count =
        batch.counters.size() +
        std::count_if(batch.results.begin(), batch.results.end(),
                      [is_last](const Result& result) { return result.finished || is_last; });
    unwritten_ += count;
    if (!name_ || !is_last || count == 0) return;
    // The last batch did not fit, but there may still be room for a note of the losses.
    ProfileData losses;
    losses.dropped_events = recorded_losses_ + unwritten_ - reported_losses_;
    losses.warnings = Report().warnings();
    Write(losses, is_last);
  }

  Recording& recording_;
  const OutputName& pattern_;
  Inheritance<Progress>& inheritance_;
  const bool with_flops_;
  bool has_tried_to_open_ = false;
  std::optional<OwnName> name_;  // Set once the file is open.
  GrowingFile file_;
  StreamDecoder decoder_;
  std::optional<PerfettoStream> writer_;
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

Streamer::Streamer(Recording& recording, OutputName name, bool with_flops)
    : recording_(recording),
      name_(std::move(name)),
      with_flops_(with_flops),
      file_(std::make_unique<File>(*this)),
      owner_(getpid()) {
  if (name_.is_led_here()) file_->Open();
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
  auto own = std::make_unique<File>(*this);
  file_->CloseInChild();
  [[maybe_unused]] const File* const parents = file_.release();
  owner_ = getpid();
  return *(file_ = std::move(own));
}

const std::optional<OwnName>& Streamer::file_name() const { return file_->name(); }

Profile Streamer::Finish() {
  thread_.reset();
  OwnFile().WriteBatch(true);
  return file_->Report();
}

}  // namespace keyway::profiler::internal
