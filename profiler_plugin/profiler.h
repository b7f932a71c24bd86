// The one header that most users of the profiler need. See docs/profiling.md.
//
//   namespace kp = keyway::profiler;
//   kp::Session session;
//   Train();
//   kp::Profile profile = session.Stop();
//   std::cout << kp::FormatTable(kp::KeyAverages(profile));
//   kp::ExportChromeTrace(profile, "trace.json");

#ifndef KEYWAY_PROFILER_PLUGIN_PROFILER_H_
#define KEYWAY_PROFILER_PLUGIN_PROFILER_H_

// IWYU pragma: begin_exports
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/attach.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"
// IWYU pragma: end_exports

#endif  // KEYWAY_PROFILER_PLUGIN_PROFILER_H_
