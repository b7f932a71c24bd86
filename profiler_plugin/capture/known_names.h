#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_KNOWN_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_KNOWN_NAMES_H_

#include <map>

#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"

namespace keyway::profiler::internal {

// The names that statistics mode counts, for a thread that asks often. It takes the recorder's lock
// only once for each. One thread at a time may use it.
class KnownNames {
 public:
  OpenEvent Of(NameNumber number) {
    const auto [known, is_new] = names_.try_emplace(number);
    if (is_new) {
      const CountedName name = NameOf(number);
      known->second = {name.text, static_cast<EventKind>(name.kind)};
    }
    return known->second;
  }

 private:
  std::map<NameNumber, OpenEvent> names_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_KNOWN_NAMES_H_
