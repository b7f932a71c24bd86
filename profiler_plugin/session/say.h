// Messages on standard error, for outputs that have no caller to return them to.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_SAY_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_SAY_H_

#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

// Prints the parts as one line, with control characters escaped.
template <class... Parts>
void Say(const Parts&... parts) {
  support::QuietWriteLine(STDERR_FILENO, support::Printable(absl::StrCat("keyway: ", parts...)));
}

// Prints every warning of the profile, except that a ring has overwritten events.
inline void SayWarnings(const Profile& profile) {
  for (const std::string& warning : profile.warnings()) {
    if (!IsAboutOverwriting(warning)) Say(warning);
  }
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_SAY_H_
