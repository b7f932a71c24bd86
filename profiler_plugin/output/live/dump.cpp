#include "keyway/profiler_plugin/output/live/dump.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/text_lines.h"
#include "keyway/profiler_plugin/output/tables/phase_names.h"
#include "keyway/profiler_plugin/output/tables/text_grid.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

namespace {

using support::Printable;

// The user's line on the main thread, or else on any.
std::string LineOf(const Dump& dump) {
  for (const Dump::Thread& thread : dump.threads) {
    const std::vector<std::string_view> frames(thread.frames.begin(), thread.frames.end());
    if (std::string line = UsersLine(frames); !line.empty()) return line;
  }
  return "";
}

bool IsCollective(const Dump::Event& event) {
  return IsCollectiveEvent({event.name, EventKind::kScope});
}

// The open collective if there is one, and otherwise the first thread's innermost event.
const Dump::Event* MainEventOf(const Dump& dump) {
  const Dump::Event* first = nullptr;
  for (const Dump::Thread& thread : dump.threads) {
    for (const Dump::Event& event : thread.events) {
      if (IsCollective(event)) return &event;
      if (first == nullptr) first = &event;
    }
  }
  return first;
}

std::string WhereIs(const Dump& dump) {
  const Dump::Event* const event = MainEventOf(dump);
  const std::string line = LineOf(dump);
  return absl::StrCat(event != nullptr ? event->name : "",
                      event != nullptr && !line.empty() ? " in " : "", line);
}

bool Waits(const Dump& dump) {
  const auto is_in_c10d = [](const Dump::Thread& thread) {
    return std::any_of(thread.frames.begin(), thread.frames.end(), [](const std::string& frame) {
      return absl::EndsWith(FileOf(frame), "distributed_c10d.py");
    });
  };
  if (dump.is_stopped) return false;
  // Another thread may be running operators meanwhile, so that the process is never quiet.
  const Dump::Event* const event = MainEventOf(dump);
  if (event != nullptr && IsCollective(*event) && event->age_us >= kLeastWaitUs) return true;
  return dump.quiet_us >= kLeastWaitUs &&
         (dump.open_collectives > 0 ||
          std::any_of(dump.threads.begin(), dump.threads.end(), is_in_c10d));
}

std::string NameOfProcess(const Dump& dump) {
  return dump.is_a_rank && !dump.is_worker
             ? absl::StrCat("rank ", dump.rank, " (process ", dump.process, ")")
             : absl::StrCat("process ", dump.process);
}

std::string Verdict(const std::vector<Dump>& dumps) {
  const auto begun = [](const Dump* dump) { return dump->begun_collectives(); };
  const auto is_behind = [](const Dump* a, const Dump* b) {
    return a->begun_collectives() < b->begun_collectives();
  };
  std::vector<const Dump*> ranks;
  for (const Dump& dump : dumps) {
    if (!dump.is_worker && (dump.is_a_rank || begun(&dump) > 0 || Waits(dump)))
      ranks.push_back(&dump);
  }
  if (ranks.size() < 2) return "";
  std::vector<const Dump*> late;
  std::copy_if(ranks.begin(), ranks.end(), std::back_inserter(late),
               [](const Dump* each) { return !Waits(*each); });
  // A collective on a GPU ends here once it has been launched, and its rank then waits elsewhere.
  if (late.empty() || late.size() == ranks.size()) {
    const bool all_wait = late.empty();
    const auto [fewest, most] = std::minmax_element(ranks.begin(), ranks.end(), is_behind);
    const bool is_stuck =
        std::all_of(ranks.begin(), ranks.end(), [&, behind = *fewest](const Dump* each) {
          // The rank that is behind may be busy, as with an evaluation of its own.
          return each->counts_events &&
                 (!is_behind(behind, each) || each->quiet_us + each->stale_us >= kLeastWaitUs);
        });
    if (!is_stuck || begun(*fewest) == begun(*most)) {
      return all_wait ? "All wait in a collective. They may be in different ones, or lack a rank "
                        "that is not here.\n"
                      : "No rank has been waiting in a collective for a second.\n";
    }
    late = ranks;
  }
  const Dump* const last = *std::min_element(late.begin(), late.end(), is_behind);
  std::string text;
  for (const Dump* each : late) {
    if (last->counts_events && is_behind(last, each)) continue;
    const std::string where = each->is_stopped         ? "stopped"
                              : WhereIs(*each).empty() ? "in no event"
                                                       : "in " + WhereIs(*each);
    absl::StrAppend(&text, "The others wait for ", NameOfProcess(*each), ", which is ",
                    Printable(where), ".\n");
  }
  return text;
}

std::string SideBySide(const std::vector<Dump>& dumps) {
  std::string text = absl::StrFormat("%6s %9s %12s %10s  %s\n", "Rank", "Process", "Collectives",
                                     "Quiet for", "Is in");
  for (const Dump& dump : dumps) {
    absl::StrAppendFormat(
        &text, "%6s %9d %12s %10s  %s\n",
        dump.is_worker   ? "worker"
        : dump.is_a_rank ? absl::StrCat(dump.rank)
                         : "-",
        dump.process, dump.counts_events ? absl::StrCat(dump.finished_collectives) : "?",
        RoughTime(dump.quiet_us + dump.stale_us), FitNames({WhereIs(dump)}, 58)[0]);
  }
  return text + Verdict(dumps);
}

std::string FormatOne(const Dump& dump) {
  std::string text = absl::StrCat(Printable(dump.program), ", ", NameOfProcess(dump),
                                  dump.is_stopped ? ", stopped" : "");
  if (dump.stale_us >= kLeastWaitUs || dump.is_stopped)
    absl::StrAppend(&text, ", as it was ", RoughTime(dump.stale_us), " ago");
  if (!dump.counts_events) {
    text += ": open events may be missing. Set KEYWAY_PROFILE=attach, with no sample=, for all.";
  } else if (dump.quiet_us > 0) {
    absl::StrAppend(&text, ": no event has begun or ended for ", RoughTime(dump.quiet_us));
  }
  text += "\n";
  for (const Dump::Thread& thread : dump.threads) {
    absl::StrAppend(&text, "thread ", thread.id,
                    thread.name.empty() ? "" : " (" + Printable(thread.name) + ")", ":\n");
    if (!thread.events.empty()) text += "  open events, innermost first:\n";
    for (const Dump::Event& event : thread.events)
      absl::StrAppend(&text, "    ", Printable(event.name), ", for ", RoughTime(event.age_us),
                      "\n");
    if (!thread.frames.empty()) text += "  Python stack, innermost first:\n";
    for (const std::string& frame : thread.frames) {
      if (!FrameForGraph(frame).empty()) absl::StrAppend(&text, "    ", Printable(frame), "\n");
    }
  }
  return dump.threads.empty() ? text + "No thread has an open event.\n" : text;
}

}  // namespace

bool Dump::IsIn(std::string_view function) const {
  return !threads.empty() && std::any_of(threads[0].frames.begin(), threads[0].frames.end(),
                                         [function](const std::string& frame) {
                                           return absl::EndsWith(FunctionOf(frame), function);
                                         });
}

std::string EncodeDump(const Dump& dump) {
  LineWriter out;
  out.Write("dump", dump.process, dump.program, dump.is_a_rank, dump.rank, dump.taken_us,
            dump.quiet_us, dump.counts_events, dump.finished_collectives, dump.open_collectives);
  for (const Dump::Thread& thread : dump.threads) {
    out.Write("thread", thread.id);
    for (const Dump::Event& event : thread.events) out.Write("event", event.name, event.age_us);
    for (const std::string& frame : thread.frames) out.Write("frame", frame);
  }
  return std::move(out.text);
}

Dump DecodeDump(std::string_view text) {
  Dump dump;
  for (const std::string_view each : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    LineReader line(each);
    if (line.kind() == "dump") {
      line.Read(dump.process, dump.program, dump.is_a_rank, dump.rank, dump.taken_us, dump.quiet_us,
                dump.counts_events, dump.finished_collectives, dump.open_collectives);
    } else if (line.kind() == "thread") {
      line.Read(dump.threads.emplace_back().id);
    } else if (line.kind() == "event" && !dump.threads.empty()) {
      Dump::Event& event = dump.threads.back().events.emplace_back();
      line.Read(event.name, event.age_us);
    } else if (line.kind() == "frame" && !dump.threads.empty()) {
      line.Read(dump.threads.back().frames.emplace_back());
    }
  }
  return dump;
}

std::string FormatDumps(std::vector<Dump> dumps) {
  std::stable_sort(dumps.begin(), dumps.end(), [](const Dump& a, const Dump& b) {
    return std::tuple(a.is_a_rank, a.rank, a.is_worker) <
           std::tuple(b.is_a_rank, b.rank, b.is_worker);
  });
  std::string text = dumps.size() > 1 ? SideBySide(dumps) : "";
  for (const Dump& dump : dumps) absl::StrAppend(&text, text.empty() ? "" : "\n", FormatOne(dump));
  return text;
}

std::string EncodeTop(const Top& top) {
  LineWriter out;
  std::apply([&](auto... us) { out.Write("top", top.us, top.median_step_us, us...); }, top.phases);
  for (const Top::Row& row : top.rows) out.Write("row", row.name, row.count, row.self_us);
  return std::move(out.text);
}

Top DecodeTop(std::string_view text) {
  Top top;
  for (const std::string_view each : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    LineReader line(each);
    if (line.kind() == "top")
      std::apply([&](auto&... us) { line.Read(top.us, top.median_step_us, us...); }, top.phases);
    if (line.kind() != "row") continue;
    Top::Row& row = top.rows.emplace_back();
    line.Read(row.name, row.count, row.self_us);
  }
  return top;
}

std::string FormatTop(const Top& top, const Dump& dump) {
  std::string text = absl::StrCat(Printable(dump.program), ", ", NameOfProcess(dump), ", over ",
                                  RoughTime(top.us));
  if (top.median_step_us > 0)
    absl::StrAppendFormat(&text, ": %.3g steps a second", 1e6 / top.median_step_us);
  if (!WhereIs(dump).empty()) absl::StrAppend(&text, "\nNow in ", FitNames({WhereIs(dump)}, 90)[0]);
  text += "\n\n";
  for (const std::string& bar : PhaseBars(top.phases)) absl::StrAppend(&text, bar, "\n");
  if (top.rows.empty()) return text + "\nNo event has run in that time.\n";
  absl::StrAppendFormat(&text, "\n%-56s %10s %16s %14s\n", "Name", "Self CPU", "Calls a second",
                        "Self a call");
  for (const Top::Row& row : top.rows) {
    const auto count = static_cast<double>(std::max<std::int64_t>(row.count, 1));
    absl::StrAppendFormat(&text, "%s %9.1f%% %16.0f %14s\n", FitAndPad(row.name, 56),
                          100 * row.self_us / std::max(top.us, 1.0),
                          1e6 * count / std::max(top.us, 1.0), RoughTime(row.self_us / count));
  }
  return text;
}

}  // namespace keyway::profiler::internal
