#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "keyway/profiler_plugin/assemble/decoder.h"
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
  const Subject scope{false, 0, 0};
  Word* const details = thread->PutStart(at, scope);
  return thread->CommitStart(scope, details, PutBytes(details, Tag::kName, name), ticks_);
}

ScriptedRecording::Token ScriptedRecording::StartOperator(Thread thread) {
  Word* const at = Reserve(thread, kMaxStartWords);
  if (at == nullptr) return 0;
  const Subject op{true, keyway::Operator(leaf).id(), 0};
  Word* const details = thread->PutStart(at, op);
  return thread->CommitStart(op, details, details, ticks_);
}

void ScriptedRecording::End(Thread thread, Token token) {
  ++ticks_;
  const RecorderLock lock;
  if (token != 0) recording_.End(thread, token, ticks_);
}

void ScriptedRecording::Step(Thread thread, std::int64_t finished_step) {
  const StepRecord record{ticks_ + 1, finished_step};
  Word* const at = Reserve(thread, WordsFor(sizeof(record)));
  if (at == nullptr) return;
  thread->NextToken();
  thread->Commit(PutBytes(at, Tag::kStep, BytesOf(record)));
}

std::size_t ScriptedRecording::bytes() const {
  const RecorderLock lock;
  std::size_t total = 0;
  recording_.ForEachLog([&total](const ThreadLog& log) { total += log.bytes(); });
  return total;
}

keyway::profiler::Profile ScriptedRecording::Snapshot() {
  Committed committed(recording_, false);
  ++ticks_;
  committed.first = {0, 0, 0};
  committed.last = {ticks_, now(), now()};
  auto data = std::make_unique<ProfileData>();
  TokenIndices none;
  Decode(committed, *data, none);
  return ProfileData::Finish(std::move(data));
}
