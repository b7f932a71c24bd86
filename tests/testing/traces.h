// Profiles with exact times, written as traces.

#ifndef KEYWAY_TESTS_TESTING_TRACES_H_
#define KEYWAY_TESTS_TESTING_TRACES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/tests/testing/shell.h"

// `name` is JSON text already, `args` is the members of an object, and times are microseconds.
inline std::string Slice(std::string_view category, std::string_view name, int start, int duration,
                         std::string_view args = "", int tid = 1) {
  return absl::StrCat(R"({"ph":"X","cat":")", category, R"(","name":")", name,
                      R"(","pid":9,"tid":)", tid, R"(,"ts":)", start, R"(,"dur":)", duration,
                      R"(,"args":{)", args, "}}");
}

inline std::string OpSlice(std::string_view name, int start, int duration,
                           std::string_view args = "") {
  return Slice("cpu_op", name, start, duration, args);
}

inline std::string ScopeSlice(std::string_view name, int start, int duration, int thread = 1) {
  return Slice("user_annotation", name, start, duration, "", thread);
}

// A launch call of one microsecond at `start`, and its kernel.
inline std::string Launch(std::string_view kernel, int start, int duration) {
  const std::string link = absl::StrCat(R"("correlation":)", start);
  return Slice("cuda_runtime", "cudaLaunchKernel", start, 1, link) + "," +
         Slice("kernel", kernel, start + 1000, duration, link + R"(,"device":0,"stream":7)");
}

inline std::string TraceOf(const std::vector<std::string>& events) {
  return absl::StrCat(R"({"traceEvents":[)", absl::StrJoin(events, ",\n"), "]}");
}

inline keyway::profiler::Profile ReadText(std::string_view text) {
  return keyway::profiler::ReadChromeTrace(WriteTempFile("text.json", text));
}

#endif  // KEYWAY_TESTS_TESTING_TRACES_H_
