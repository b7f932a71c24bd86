#include "keyway/profiler_plugin/session/streamer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/stream_decoder.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/files/growing_file.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_stream.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/stream_losses.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
namespace {

// A stream with a size is kept in files of about this fraction of it.
constexpr int kParts = kOldestPart + 1;

ClockSample FirstSampleOf(const Recording& recording) {
  const RecorderLock lock;
  return recording.first_sample();
}

}  // namespace

// One process's output file, and the state that lasts from one batch to the next.
class Streamer::File {
 public:
  explicit File(Streamer& streamer)
      : recording_(streamer.recording_),
        pattern_(streamer.name_),
        inheritance_(streamer.inheritance_),
        bell_(streamer.bell_),
        max_bytes_(streamer.max_file_bytes_),
        with_flops_(streamer.with_flops_),
        decoder_(first_.unix_ns, getpid(), with_flops_ ? &flops_ : nullptr) {}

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
    if (max_bytes_ != 0) file_.DeleteOldParts();
  }

  void CloseInChild() noexcept { file_.Close(); }

  void WriteBatch(bool is_last) noexcept {
    if (!support::Try(nullptr, [&] { DecodeAndWrite(is_last); })) {
      // The open events are forgotten, since the decoder may have been in the middle of updating
      // them.
      if (name_) file_.Abandon();
      if (name_) OnBatchLost();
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
    writer_.emplace(first_.unix_ns, pattern_.TraceOptionsFor(name), perfetto::kStream, batch_count);
    if (const int error = Append(ProfileData::Of({}), false); error != 0)
      FailToWrite(name.path, error);
    if (inheritance_.is_writer()) inheritance_.set_name(name);
    name_ = std::move(name);
  }

  // Writes a batch whole or not at all. Returns 0, or else an errno value.
  int Append(const ProfileData& batch, bool is_last) {
    writer_->Write(batch, is_last, [this](std::string_view bytes) {
      const std::int64_t start_ns = MonotonicNs();
      file_.Write(bytes);
      full_buffers_.OnWrite(MonotonicNs() - start_ns);
    });
    const int error = file_.Commit();
    if (inheritance_.is_writer())
      inheritance_.state() = {file_.size(), writer_->batch_count(), decoder_.next_id()};
    return error;
  }

  // If the first batch of a new file is lost, the next must begin the file.
  void OnBatchLost() { file_.size() == 0 ? writer_->StartAgain() : writer_->OnBatchLost(); }

  void ExplainOwnLosses(std::vector<std::string>& warnings) const {
    full_buffers_.Explain(warnings);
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
    for (std::string& warning : std::exchange(flops_, {}).warnings) AddWarning(std::move(warning));
    if (is_last) {
      ExplainRecording(committed, decoder_.oddities(), warnings_);
      batch.warnings = warnings_;
      ExplainOwnLosses(batch.warnings);
    } else if (batch.dropped_events > 0 && !std::exchange(has_warned_of_losses_, true)) {
      // Warn at the first loss, since the process may die before it writes the last batch.
      batch.warnings = {"Events were dropped while this file was being streamed."};
    }
  }

  void AddWarning(std::string warning) {
    if (std::count(warnings_.begin(), warnings_.end(), warning) == 0)
      warnings_.push_back(std::move(warning));
  }

  void DecodeAndWrite(bool is_last) {
    {
      const RecorderLock lock;
      recording_.FindGoneThreads(16);
    }
    const Committed committed(recording_, /*stop=*/false);
    full_buffers_.OnTaken(committed.losses[Loss::kCap], committed.last.monotonic_ns);
    if (!has_tried_to_open_) {
      if (committed.logs.empty()) return;
      if (std::string error; !support::Try(&error, [this] { Open(); }))
        problem_ = absl::StripPrefix(error, "keyway: ");
    }
    // Times follow the monotonic clock from the stream's start, so that setting the date moves
    // none.
    ClockSample now = committed.last;
    now.unix_ns = first_.unix_ns + (now.monotonic_ns - first_.monotonic_ns);
    decoder_.Decode(
        committed, {std::exchange(latest_, now), now}, is_last,
        [&](ProfileData& piece, bool is_last_piece) {
          piece.process_name = program_invocation_short_name;
          piece.with_flops = with_flops_;
          AddLosses(committed, is_last_piece, piece);
          WritePiece(piece, is_last_piece);
        },
        [this] { return IsFull(); });
    {
      const RecorderLock lock;
      for (const std::uint64_t token_prefix : decoder_.spent_logs())
        recording_.Forget(token_prefix);
    }
    const std::int64_t work_ns = MonotonicNs() - now.monotonic_ns;
    full_buffers_.OnWork(work_ns);
    // After a round that took as long as a pause would, there is as much again to be done.
    if (!is_last && work_ns > 50'000'000) bell_.Ring();
  }

  bool IsFull() const {
    return name_ && max_bytes_ != 0 && file_.size() - unrotated_bytes_ >= max_bytes_ / kParts &&
           !IsNotAFile(name_->path);
  }

  // The start of an event in the file after a cut. Those that were open then begin in the last few
  // nanoseconds before it, and in their true order, since nothing else tells Perfetto how they
  // nest.
  std::int64_t StartAfterCut(std::int64_t start_ns) const {
    const auto earliest_ns = cut_ns_ - static_cast<std::int64_t>(2 * cut_starts_.size()) - 1;
    if (start_ns >= earliest_ns) return start_ns;
    const auto [first, last] = std::equal_range(cut_starts_.begin(), cut_starts_.end(), start_ns);
    return earliest_ns + (first - cut_starts_.begin()) + (last - cut_starts_.begin());
  }

  void CutAtEndOf(const ProfileData& piece) {
    cut_starts_.clear();
    for (const Result& result : piece.results) {
      if (result.finished) continue;
      cut_ns_ = std::max(cut_ns_, result.end_ns);
      cut_starts_.push_back(result.start_ns);
    }
    std::sort(cut_starts_.begin(), cut_starts_.end());
  }

  // Each file of a stream with a size stands alone. It ends with the events that are then open, as
  // unfinished ones, and the next file has the rest of their time.
  void WritePiece(ProfileData& piece, bool is_last) {
    for (Result& result :
         absl::MakeSpan(piece.results.data(), cut_ns_ != 0 ? piece.results.size() : 0)) {
      result.start_ns = StartAfterCut(result.start_ns);
      result.end_ns = std::max(result.end_ns, cut_ns_);
    }
    if (std::exchange(is_file_new_, false)) {
      piece.warnings.emplace_back(
          "This file is a later part of a stream that keeps only its newest parts. An event that "
          "spans two parts is in both, with the time that falls in each.");
    }
    piece.Derive();
    const bool ends_file = !is_last && IsFull();
    const std::uint64_t unwritten_before = unwritten_;
    Write(piece, is_last, ends_file);
    if (!ends_file) return;
    if (unwritten_ == unwritten_before) CutAtEndOf(piece);
    // The new file may pass its share by a piece or two.
    if (const int error = file_.Rotate(max_bytes_ - (2 * max_bytes_ / kParts)); error != 0) {
      // Each try cuts the open events, so the next waits until there is as much again.
      unrotated_bytes_ = file_.size();
      return AddWarning(absl::StrCat(
          "The stream has grown past its size, because its file could not be renamed: ",
          support::ErrorText(error), "."));
    }
    writer_->StartAgain();
    unrotated_bytes_ = 0;
    has_warned_of_losses_ = false;
    is_file_new_ = true;
    Write(ProfileData::Of({}), false);
  }

  void Write(const ProfileData& batch, bool is_last, bool ends_file = false) {
    if (name_) {
      const int error = Append(batch, is_last || ends_file);
      if (error == 0) return static_cast<void>(reported_losses_ += batch.dropped_events);
      OnBatchLost();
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
  support::Bell& bell_;
  const off_t max_bytes_;
  const bool with_flops_;
  const ClockSample first_ = FirstSampleOf(recording_);
  ClockSample latest_ = first_;
  FlopCounts flops_;  // It begins afresh for each piece.
  bool has_tried_to_open_ = false;
  std::optional<OwnName> name_;  // Set once the file is open.
  GrowingFile file_;
  StreamDecoder decoder_;
  std::optional<PerfettoStream> writer_;
  std::int64_t cut_ns_ = 0;  // When the events that were open at the end of the last file were cut.
  std::vector<std::int64_t> cut_starts_;  // Their starts, sorted.
  off_t unrotated_bytes_ = 0;             // The file's size when it last could not be renamed.
  bool is_file_new_ = false;              // Whether a later file has yet to say that it is one.

  StreamLosses full_buffers_;
  bool has_warned_of_losses_ = false;  // In the current file.
  std::uint64_t recorded_losses_ = 0;  // Events that the recorder or the decoder dropped.
  std::uint64_t unwritten_ = 0;        // Events that were decoded, but could not be written.
  std::uint64_t reported_losses_ = 0;  // How many of both kinds the file has been told of.
  std::string problem_;  // Why events could not be written, the last time that happened.
  bool has_lacked_memory_ = false;
  std::vector<std::string> warnings_;
};

Streamer::Streamer(Recording& recording, OutputName name, const Options& options)
    : recording_(recording),
      name_(std::move(name)),
      with_flops_(options.with_flops),
      max_file_bytes_(
          static_cast<off_t>(std::min<std::size_t>(options.stream_max_bytes, INT64_MAX / 2))),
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
