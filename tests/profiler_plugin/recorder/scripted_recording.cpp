#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "keyway/profiler_plugin/assemble/recorded_logs.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/tests/testing/operators.h"

using namespace keyway::profiler::internal;  // NOLINT(google-build-using-namespace)

ScriptedRecording::Options ScriptedRecording::Roomy() {
  Options options;
  options.max_bytes = std::size_t{1} << 30;
  return options;
}

ScriptedRecording::ScriptedRecording(const Options& options)
    : recording_(Recording::Start(options)) {}

ScriptedRecording::~ScriptedRecording() {
  const RecorderLock lock;
  recording_.Stop();
  for (Thread thread : threads_) thread->OnThreadGone();
}

ScriptedRecording::Thread ScriptedRecording::AddThread() {
  Thread thread = nullptr;
  {
    const RecorderLock lock;
    Loss loss{};
    thread = recording_.AddLog({kFirstThreadId + ++threads_added_}, {}, loss);
  }
  if (thread != nullptr) threads_.push_back(thread);
  return thread;
}

void ScriptedRecording::EndThread(Thread thread) {
  threads_.erase(std::find(threads_.begin(), threads_.end(), thread));
  const RecorderLock lock;
  recording_.OnThreadGone(*thread);
}

Word* ScriptedRecording::Reserve(Thread thread, std::size_t words) {
  ++ticks_;
  if (thread->HasRoom(thread->cursor(), words)) return thread->cursor();
  if (Word* const at = thread->TryReuseOldest(words)) return at;
  const RecorderLock lock;
  Loss loss = Loss::kCap;
  Word* const at = thread->is_full() ? nullptr : recording_.Extend(*thread, words, loss);
  if (at == nullptr) thread->losses.Add(loss);
  return at;
}

ScriptedRecording::Token ScriptedRecording::StartScope(Thread thread, std::string_view name) {
  Word* const at = Reserve(thread, kMaxStartWords + WordsFor(name.size()));
  if (at == nullptr) return 0;
  Word* const details = thread->PutStart(at, Subject{false, 0, 0}, ticks_);
  return thread->CommitEvent(PutBytes(details, Tag::kName, name));
}

ScriptedRecording::Token ScriptedRecording::StartOperator(Thread thread, std::uintptr_t fiber) {
  Word* at = Reserve(thread, kMaxStartWords + (fiber != 0 ? WordsFor(sizeof(fiber)) : 0));
  if (at == nullptr) return 0;
  at = thread->PutStart(at, Subject{true, keyway::Operator(leaf).id(), 0}, ticks_);
  return thread->CommitEvent(fiber != 0 ? PutBytes(at, Tag::kFiber, BytesOf(fiber)) : at);
}

void ScriptedRecording::End(Thread thread, Token token) {
  ++ticks_;
  const RecorderLock lock;
  if (token != 0) recording_.End(thread, token, ticks_);
}

void ScriptedRecording::AddInstant(Thread thread, Tag tag, std::string_view bytes) {
  if (Word* const at = Reserve(thread, WordsFor(bytes.size())))
    thread->CommitEvent(PutBytes(at, tag, bytes));
}

void ScriptedRecording::Step(Thread thread, std::int64_t finished_step) {
  AddInstant(thread, Tag::kStep, BytesOf(StepRecord{ticks_ + 1, finished_step}));
}

void ScriptedRecording::Allocate(Thread thread, std::int64_t bytes, int device) {
  AddInstant(thread, Tag::kAllocation,
             BytesOf(AllocationRecord{ticks_ + 1, 0x1000, bytes, device, -1}));
}

std::size_t ScriptedRecording::bytes() const {
  const RecorderLock lock;
  std::size_t total = 0;
  recording_.ForEachLog([&total](const ThreadLog& log) { total += log.bytes(); });
  return total;
}

std::unique_ptr<Committed> ScriptedRecording::Take() {
  auto committed = std::make_unique<Committed>(recording_, false);
  ++ticks_;
  committed->first = {0, 0, 0};
  committed->last = {ticks_, now(), now()};
  return committed;
}

keyway::profiler::Profile ScriptedRecording::Snapshot() {
  return ProfileData::Finish(KeepRecorded(Take()));
}
