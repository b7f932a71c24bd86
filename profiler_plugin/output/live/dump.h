// What a running process is doing at one moment, and what it has been doing for a short time.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_DUMP_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_DUMP_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/explain.h"

namespace keyway::profiler::internal {

// A process that has been quiet, or in a collective, for less than this is not waiting but working.
inline constexpr double kLeastWaitUs = 1e6;

struct Dump {
  struct Event {
    std::string name;
    double age_us = 0;
  };
  struct Thread {
    std::int64_t id = 0;
    std::string name;           // Only the reader fills it in.
    std::vector<Event> events;  // Both are innermost first.
    std::vector<std::string> frames;
  };

  std::int64_t begun_collectives() const { return finished_collectives + open_collectives; }
  // Whether the first thread is in a function whose name ends in this way.
  bool IsIn(std::string_view function) const;

  std::int64_t process = 0;
  std::string program;
  bool is_a_rank = false;  // Whether its launcher has given it `rank`.
  int rank = 0;
  double taken_us = 0;  // On the monotonic clock.
  double quiet_us = 0;  // How long no event has begun or ended.
  // If not, its events are incomplete, and `quiet_us` goes by its stacks.
  bool counts_events = false;
  std::int64_t finished_collectives = 0;
  std::int64_t open_collectives = 0;
  std::vector<Thread> threads;

  // Only the reader knows these.
  double stale_us = 0;
  bool is_stopped = false;
  bool is_worker = false;  // Whether it is the child of a rank.
};

// Decoding accepts any text. So do the others here, whose output is safe in a terminal.
std::string EncodeDump(const Dump& dump);
Dump DecodeDump(std::string_view text);

// Each thread of each process. Several processes are first shown side by side, with a sentence on
// which one the others wait for.
std::string FormatDumps(std::vector<Dump> dumps);

struct Top {
  struct Row {
    std::string name;
    std::int64_t count = 0;
    double self_us = 0;
  };

  double us = 0;
  double median_step_us = 0;
  PhaseTimes phases{};
  std::vector<Row> rows;  // Largest first.
};

std::string EncodeTop(const Top& top);
Top DecodeTop(std::string_view text);
std::string FormatTop(const Top& top, const Dump& dump);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_LIVE_DUMP_H_
