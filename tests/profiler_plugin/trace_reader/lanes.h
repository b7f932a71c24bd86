// Pieces of other producers' traces.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_TRACE_READER_LANES_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_TRACE_READER_LANES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

// `pid` is JSON text, and `more` is further members, each after a comma.
inline std::string On(std::string_view pid, int tid, std::string_view name, int start, int duration,
                      std::string_view more = "") {
  return absl::StrCat(R"({"ph":"X","name":")", name, R"(","pid":)", pid, R"(,"tid":)", tid,
                      R"(,"ts":)", start, R"(,"dur":)", duration, more, "}");
}

inline std::string Named(int pid, std::string_view name, int tid = -1) {
  return absl::StrCat(R"({"ph":"M","name":")", tid < 0 ? "process" : "thread", R"(_name","pid":)",
                      pid, R"(,"tid":)", tid, R"(,"args":{"name":")", name, R"("}})");
}

inline std::string Flow(std::string_view category, std::string_view name, int id,
                        std::string_view from, int start, std::string_view to, int end) {
  const std::string shared = absl::StrCat(R"(","cat":")", category, R"(","name":")", name,
                                          R"(","id":)", id, R"(,"tid":1,"pid":)");
  return absl::StrCat(R"({"ph":"s)", shared, from, R"(,"ts":)", start, R"(},{"ph":"f)", shared, to,
                      R"(,"ts":)", end, "}");
}

// Each trace must also give the same summary after it has been written in either format.
inline kp::Summary Summarize(const std::vector<std::string>& events,
                             const kp::SummaryOptions& options = {}) {
  const kp::Profile profile = ReadText(TraceOf(events));
  kp::Summary summary = kp::KeyAverages(profile, options);
  for (const char* name : {"again.json", "again.pftrace"}) {
    kp::ExportChromeTrace(profile, TempPath(name));
    const kp::Summary again = kp::KeyAverages(kp::ReadChromeTrace(TempPath(name)), options);
    EXPECT_EQ(kp::FormatJson(again, {"name", -1}), kp::FormatJson(summary, {"name", -1})) << name;
    EXPECT_EQ(again.device_name(), summary.device_name());
  }
  return summary;
}

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_TRACE_READER_LANES_H_
