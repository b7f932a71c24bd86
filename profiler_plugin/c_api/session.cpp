// The functions of c_api.h.

#include "keyway/profiler_plugin/session.h"

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/c_api.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace kp = keyway::profiler;
using keyway::internal::Given;
using keyway::internal::Guarded;

// NOLINTNEXTLINE(readability-identifier-naming)
struct keyway_session {
  kp::Profile SoFar() const { return stopped ? *stopped : session.Snapshot(); }

  bool has_shapes;
  kp::Session session;
  std::optional<kp::Profile> stopped = {};
};

namespace {

void CheckFlags(std::uint32_t flags, std::uint32_t highest) {
  if (flags >= 2 * highest) throw keyway::Error("keyway: this version does not know those flags.");
}

}  // namespace

keyway_status keyway_session_start(std::uint32_t flags, keyway_session** session) {
  return Guarded([&] {
    CheckFlags(flags, KEYWAY_CUDA);
    kp::Options options;
    options.record_shapes = (flags & KEYWAY_SHAPES) != 0;
    options.with_stack = (flags & KEYWAY_STACKS) != 0;
    options.device = (flags & KEYWAY_CUDA) != 0 ? "cuda" : "";
    keyway_session*& out = *Given(session, "session");
    out = new keyway_session{options.record_shapes, kp::Session(options)};
  });
}

keyway_status keyway_session_step(keyway_session* session) {
  return Guarded([&] { Given(session, "session")->session.Step(); });
}

keyway_status keyway_session_stop(keyway_session* session) {
  return Guarded([&] {
    if (!Given(session, "session")->stopped) session->stopped = session->session.Stop();
  });
}

void keyway_session_free(keyway_session* session) { delete session; }

keyway_status keyway_session_print(const keyway_session* session, std::uint32_t group_by,
                                   std::FILE* out) {
  return Guarded([&] {
    CheckFlags(group_by, KEYWAY_BY_LABEL);
    kp::SummaryOptions grouping;
    grouping.group_by_shapes = (group_by & KEYWAY_BY_SHAPES) != 0;
    grouping.group_by_dtype = (group_by & KEYWAY_BY_DTYPE) != 0;
    grouping.group_by_backend = (group_by & KEYWAY_BY_BACKEND) != 0;
    grouping.group_by_label = (group_by & KEYWAY_BY_LABEL) != 0;
    if (!Given(session, "session")->has_shapes &&
        (grouping.group_by_shapes || grouping.group_by_dtype))
      throw keyway::Error(
          "keyway: to group by shapes or dtype, start the session with KEYWAY_SHAPES.");
    kp::FormatOptions format;
    format.sort_by = "self_cpu_us";
    const std::string table = kp::FormatTable(kp::KeyAverages(session->SoFar(), grouping), format);
    if (std::fputs(table.c_str(), Given(out, "out")) < 0)
      throw keyway::Error("keyway: cannot write the table.");
  });
}

keyway_status keyway_session_export(const keyway_session* session, const char* path) {
  return Guarded(
      [&] { kp::ExportChromeTrace(Given(session, "session")->SoFar(), Given(path, "path")); });
}
