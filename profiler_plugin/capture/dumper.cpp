#include "keyway/profiler_plugin/capture/dumper.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/tally.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session/output_names.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::size_t kMostEventsShown = 64;
constexpr std::size_t kMostTextBytes = 400;

}  // namespace

bool Dumper::IsCollective(NameNumber name) {
  const auto [known, is_new] = is_collective_.try_emplace(name);
  if (is_new) known->second = IsCollectiveEvent(names_.Of(name));
  return known->second;
}

// PyTorch has an operator that asks for a collective, and its backend has an event that does it.
// Only the second shows when it has finished.
void Dumper::CountCollectives(Dump& dump) {
  std::array<std::int64_t, 2> finished{};  // Of any other kind, and of a backend.
  std::array<std::int64_t, 2> open{};
  const auto add = [this](NameNumber number, std::int64_t count,
                          std::array<std::int64_t, 2>& counts) {
    const std::string_view name = names_.Of(number).name;
    const bool is_backends = !absl::StrContains(name, "::") && absl::StrContains(name, ':');
    counts[is_backends ? 1 : 0] += count;
  };
  for (const ThreadStatistics* thread = ThreadStatistics::Newest(); thread != nullptr;
       thread = thread->older()) {
    for (const ThreadStatistics::Running& each : thread->ReadRunning()) {
      if (IsCollective(each.name)) add(each.name, 1, open);
    }
    const auto names = static_cast<NameNumber>(NamesInUse());
    for (NameNumber name = 0; name < names; ++name) {
      for (const bool is_async : {false, true}) {
        const Tally* const tally = thread->FindTally(name, is_async);
        if (tally == nullptr || !IsCollective(name)) continue;
        tally->ForEachBucket([&](std::size_t /*bucket*/, std::uint64_t count) {
          add(name, static_cast<std::int64_t>(count), finished);
        });
      }
    }
  }
  const std::size_t kind = finished[1] + open[1] > 0 ? 1 : 0;
  dump.finished_collectives = finished[kind];
  dump.open_collectives = open[kind];
}

Dump Dumper::Take(const TraceOptions& rank, bool counts_events) {
  if (stacks_ == nullptr) stacks_ = NewStackSampler();
  const ClockSample now = ClockSample::Take(ChooseTickSource());
  const double us_per_tick = TickConverter(first_clock_, now).ns_per_tick() / 1000;
  std::map<std::int64_t, Dump::Thread> threads;
  std::size_t progress = 0;
  for (const ThreadStatistics* each = ThreadStatistics::Newest(); each != nullptr;
       each = each->older()) {
    has_begun_ = true;
    progress = absl::HashOf(progress, each->progress());
    std::vector<ThreadStatistics::Running> running = each->ReadRunning();
    std::sort(running.begin(), running.end(),
              [](const auto& a, const auto& b) { return a.start_ticks > b.start_ticks; });
    running.resize(std::min(running.size(), kMostEventsShown));
    for (const ThreadStatistics::Running& event : running) {
      progress = absl::HashOf(progress, event.start_ticks);
      threads[each->thread_id()].events.push_back(
          {std::string(names_.Of(event.name).name.substr(0, kMostTextBytes)),
           static_cast<double>(now.ticks - std::min(event.start_ticks, now.ticks)) * us_per_tick});
    }
  }
  for (const std::int64_t id :
       stacks_ != nullptr ? stacks_->ListThreads() : std::vector<std::int64_t>()) {
    for (const std::string_view frame : stacks_->Read(id)) {
      threads[id].frames.emplace_back(frame.substr(0, kMostTextBytes));
      if (absl::EndsWith(frame, ": init_process_group") && !std::exchange(has_begun_, true))
        progress_ns_ = now.monotonic_ns;
      if (!counts_events) progress = absl::HashOf(progress, frame);
    }
  }
  if (std::exchange(progress_, progress) != progress) progress_ns_ = now.monotonic_ns;

  Dump dump;
  dump.process = getpid();
  dump.program = program_invocation_short_name;
  dump.is_a_rank = IsInAJob(rank);
  dump.rank = rank.rank;
  dump.taken_us = static_cast<double>(now.monotonic_ns) / 1000;
  dump.quiet_us = static_cast<double>(now.monotonic_ns - progress_ns_) / 1000;
  dump.counts_events = counts_events;
  CountCollectives(dump);
  for (auto& [id, thread] : threads) {
    thread.id = id;
    dump.threads.insert(id == dump.process ? dump.threads.begin() : dump.threads.end(),
                        std::move(thread));
  }
  return dump;
}

}  // namespace keyway::profiler::internal
