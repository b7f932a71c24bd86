#include "keyway/profiler_plugin/recorder/recording.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/numeric/bits.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {
namespace {

// From the top, a token has 15 bits for the recording, 20 for the log and 29 for the event's
// number. Each field wraps round. The first two together are the log's token prefix.
constexpr int kLogBits = 20;
static_assert(kLogBits + kTokenShift == Recording::kIdShift);
constexpr std::uint64_t kMaxRecordingId = 0x7FFF;

constexpr std::size_t kEndedLogsInARing = 16;

// Chunks start small, since most threads record little. A log's newest chunk cannot be given to
// another log, so a chunk is at most 1 / kChunksInALog of the log's share of the cap, or of its
// ring.
constexpr std::size_t kSmallestChunkWords = 256;
constexpr std::size_t kLargestRingChunkWords = kLargestChunkWords / 4;
constexpr std::size_t kChunksInALog = 8;

std::array<Recording, kSlotCount> recordings;
std::uint64_t last_id ABSL_GUARDED_BY(recorder_mutex) = 0;

}  // namespace

std::atomic<unsigned> Recording::taken_slots{0};
std::atomic<unsigned> Recording::memory_slots{0};

Recording& Recording::InSlot(std::size_t slot) { return recordings[slot]; }
std::size_t Recording::slot() const { return this - recordings.data(); }

bool Recording::WantsThisThread(std::uint64_t working_for) const {
  const pthread_t only = only_thread_.load(std::memory_order_relaxed);
  return (taken_slots.load(std::memory_order_relaxed) >> slot() & 1) != 0 &&
         (only == pthread_t() || only == pthread_self() || working_for == id());
}

Recording& Recording::Start(const RecordingOptions& options) {
  PrepareRecorderLock();
  {
    const RecorderLock lock;
    for (Recording& recording : recordings) {
      if (recording.is_recording_) continue;
      recording.options_ = options;
      recording.only_thread_ = options.only_thread;
      recording.is_recording_ = true;
      recording.Restart();
      taken_slots |= 1U << recording.slot();
      if (options.log.memory) memory_slots |= 1U << recording.slot();
      return recording;
    }
  }
  throw Error(absl::StrCat("keyway: ", kSlotCount, " profiler sessions are recording, which is ",
                           "the limit. Stop one first."));
}

void Recording::Stop() noexcept {
  taken_slots &= ~(1U << slot());
  memory_slots &= ~(1U << slot());
  Restart();
  is_recording_ = false;
}

void Recording::Restart() noexcept {
  ForEachLog([](const ThreadLog& /*log*/) {});  // Waits until no ring is reusing a chunk.
  for (LogList* list : {&live_, &ended_}) {
    for (ThreadLog* log = list->first; log != nullptr;) std::exchange(log, log->next)->Close();
    *list = {};
  }
  buckets_ = {};
  next_donor_ = nullptr;
  logs_made_ = lost_ends_ = used_bytes_ = 0;
  shared_bytes_ = options_.max_bytes;
  losses_.Clear();
  id_ = last_id = (last_id % kMaxRecordingId) + 1;
  first_ = ClockSample::Take(options_.log.clock);
}

void Recording::OnForkInChild() noexcept {
  for (ThreadLog* log = live_.first; log != nullptr; log = log->next) log->OnForkInChild();
  if (is_recording_ && options_.is_stream) Restart();
}

// Logs.

void Recording::LogList::PushBack(ThreadLog& log) {
  log.previous = last;
  log.next = nullptr;
  (last != nullptr ? last->next : first) = &log;
  last = &log;
  ++size;
}

void Recording::LogList::Remove(ThreadLog& log) {
  (log.previous != nullptr ? log.previous->next : first) = log.next;
  (log.next != nullptr ? log.next->previous : last) = log.previous;
  --size;
}

ThreadLog*& Recording::BucketOf(std::uint64_t token_prefix) {
  return buckets_[(token_prefix >> kTokenShift) % buckets_.size()];
}

ThreadLog* Recording::FindLog(std::uint64_t token_prefix) {
  ThreadLog* log = BucketOf(token_prefix);
  while (log != nullptr && log->token_prefix() != token_prefix) log = log->next_in_bucket;
  return log;
}

ThreadLog* Recording::AddLog(const ThreadIdentity& thread, StackRange stack, Loss& loss) noexcept {
  loss = Loss::kTooManyThreads;
  if (log_count() >= options_.max_logs) return nullptr;
  std::uint64_t token_prefix = 0;
  do {
    token_prefix = ((id() << kLogBits) | (logs_made_++ % options_.max_logs)) << kTokenShift;
  } while (logs_made_ > options_.max_logs && FindLog(token_prefix) != nullptr);

  loss = Loss::kNoMemory;
  auto* const log = NewInArena<ThreadLog>(token_prefix, options_.first_number, options_.log, thread,
                                          stack, options_.ring_bytes);
  if (log == nullptr) return nullptr;
  if (!log->Prepare()) return DeleteInArena(log), nullptr;
  log->next_in_bucket = std::exchange(BucketOf(token_prefix), log);
  live_.PushBack(*log);
  // Once logs have been discarded, restore the full shares from time to time. The logs that made
  // TakeFromLargerLogs lower them may be gone.
  if (logs_made_ > log_count() && logs_made_ % log_count() == 0) shared_bytes_ = options_.max_bytes;
  return log;
}

void Recording::OnThreadGone(ThreadLog& log) noexcept {
  live_.Remove(log);
  ended_.PushBack(log);
  log.OnThreadGone();
  if (log.bytes() == 0) return Discard(log);
  if (!is_ring()) return;
  // Threads that have ended leave at least half the cap to those that have not.
  const std::size_t most =
      std::min(kEndedLogsInARing, options_.max_bytes / 2 / options_.ring_bytes);
  while (ended_.size > most) Discard(*ended_.first);
}

void Recording::FindGoneThreads(std::size_t count) noexcept {
  for (count = std::min(count, live_.size); count > 0; --count) {
    ThreadLog& log = *live_.first;
    if (syscall(SYS_tgkill, getpid(), log.thread.id, 0) != 0 && errno == ESRCH) {
      OnThreadGone(log);
    } else {
      live_.Remove(log);
      live_.PushBack(log);
    }
  }
}

// Frees the log of a thread that has exited. Except in a stream, its events count as lost.
void Recording::Discard(ThreadLog& log) {
  losses_.Add(log.losses);
  if (!options_.is_stream) losses_.Add(Loss::kEndedThread, log.events_kept());
  used_bytes_ -= log.bytes();
  ThreadLog** link = &BucketOf(log.token_prefix());
  while (*link != &log) link = &(*link)->next_in_bucket;
  *link = log.next_in_bucket;
  if (next_donor_ == &log) next_donor_ = nullptr;
  ended_.Remove(log);
  log.Close();
}

void Recording::Drain(ThreadLog& log, const Word* end) noexcept {
  used_bytes_ -= log.bytes();
  log.Drain(end);
  used_bytes_ += log.bytes();
}

void Recording::Forget(std::uint64_t token_prefix) noexcept {
  if (ThreadLog* const log = FindLog(token_prefix)) Discard(*log);
}

// Memory.

std::size_t Recording::NextChunkWords(const ThreadLog& log) const {
  const std::size_t growth = absl::bit_floor(log.bytes() / sizeof(Word) / 4);
  const std::size_t part_of_share = absl::bit_floor(fair_share() / sizeof(Word) / kChunksInALog);
  const std::size_t words =
      std::clamp(std::min(growth, part_of_share), kSmallestChunkWords, kLargestChunkWords);
  if (!is_ring()) return words;
  return std::min({words, kLargestRingChunkWords,
                   absl::bit_floor(options_.ring_bytes / sizeof(Word) / kChunksInALog)});
}

Chunk* Recording::RemoveOldest(ThreadLog& log, Loss loss) {
  used_bytes_ -= log.bytes();
  Chunk* const chunk = log.RemoveOldest(loss);
  used_bytes_ += log.bytes();
  return chunk;
}

// Memory goes to whoever asks first, until the cap is reached. From then on, a log that is below
// its fair share takes the oldest chunks of the logs that are above theirs.
void Recording::TakeFromLargerLogs(const ThreadLog& log, std::size_t bytes) {
  for (std::size_t passed = 0; left_bytes() < bytes && log.bytes() + bytes <= fair_share();) {
    if (next_donor_ == nullptr) next_donor_ = ended_.first != nullptr ? ended_.first : live_.first;
    ThreadLog& donor = *next_donor_;
    donor.WaitForReuse();
    // A log's newest chunk may be large and nearly empty.
    if (donor.removable_chunk() != nullptr && donor.bytes() > fair_share() &&
        donor.bytes_after_removal() >= fair_share() / 4) {
      RemoveOldest(donor, is_ring() ? Loss::kOverwritten : Loss::kCap)->Release();
      continue;
    }
    next_donor_ = &donor == ended_.last ? live_.first : donor.next;
    if (++passed > log_count()) {
      shared_bytes_ -= (shared_bytes_ + 3) / 4;
      passed = 0;
    }
  }
}

// Finds a ring's next chunk. A ring never fills: it overwrites its oldest chunks. If the recording
// is past its cap, the ring makes do with two chunks.
Chunk* Recording::ChunkInRing(ThreadLog& log, std::size_t capacity) {
  const std::size_t bytes = capacity * sizeof(Word);
  Chunk* reusable = nullptr;
  while (log.removable_chunk() != nullptr &&
         (log.bytes() + bytes > options_.ring_bytes || bytes > left_bytes())) {
    Chunk* const old = RemoveOldest(log, Loss::kOverwritten);
    const bool is_reusable = reusable == nullptr && old->capacity == capacity && old->holders == 1;
    is_reusable ? static_cast<void>(reusable = old) : old->Release();
    // Another log may have taken the recording past its cap. A log that is within its own share
    // need not give up more chunks to make up for that.
    if (is_reusable && log.bytes() + bytes <= std::min(options_.ring_bytes, fair_share())) break;
  }
  return reusable != nullptr ? reusable : Chunk::New(capacity);
}

Word* Recording::MoveOnTo(ThreadLog& log, Chunk* chunk, bool only_ends) {
  used_bytes_ += chunk->bytes();
  return log.MoveOnTo(chunk, only_ends);
}

Word* Recording::Extend(ThreadLog& log, std::size_t words, Loss& loss) noexcept {
  loss = Loss::kTooLarge;
  if (words * sizeof(Word) > kDataMask ||
      (is_ring() && words * sizeof(Word) > options_.ring_bytes / 2))
    return nullptr;
  std::size_t capacity = std::max(NextChunkWords(log), words);
  if (!options_.is_stream) TakeFromLargerLogs(log, capacity * sizeof(Word));
  if (!is_ring()) {
    capacity = std::min(capacity, left_bytes() / sizeof(Word));
    loss = Loss::kCap;
    if (capacity < std::max(words, ThreadLog::kQuickWords)) return log.SetFull(), nullptr;
  }
  loss = Loss::kNoMemory;
  Chunk* const chunk = is_ring() ? ChunkInRing(log, capacity) : Chunk::New(capacity);
  if (chunk == nullptr) return nullptr;
  log.RefillSpare();
  return MoveOnTo(log, chunk, false);
}

void Recording::End(ThreadLog* own, std::uint64_t token, std::uint64_t ticks) noexcept {
  ThreadLog* const log =
      own != nullptr && own->Issued(token) && !own->is_closed() ? own : FindLog(PrefixOf(token));
  if (log == nullptr) return;  // The event's recording has stopped, or its log is gone.
  if (log != own) {
    log->WaitForReuse();
    used_bytes_ -= log->bytes();
    if (!log->AddForeignEnd(token, ticks, options_.is_stream)) ++lost_ends_;
    used_bytes_ += log->bytes();
    return;
  }
  Word* at = log->cursor();
  if (!log->HasRoomForEnd(at)) {
    Loss loss{};
    at = log->is_full() ? nullptr : Extend(*log, kMaxEndWords, loss);
  }
  if (at == nullptr) {
    // An event that has started gets its end even past the cap, or its duration would be wrong.
    Chunk* chunk = log->is_full() ? Chunk::New(kSmallestChunkWords) : nullptr;
    if (chunk == nullptr) chunk = log->TakeSpare();
    if (chunk == nullptr) return static_cast<void>(++lost_ends_);
    at = MoveOnTo(*log, chunk, true);
  }
  log->CommitEnd(at, token, ticks);
}

}  // namespace keyway::profiler::internal
