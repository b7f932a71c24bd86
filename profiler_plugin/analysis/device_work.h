// Tells communication, copies and waits from compute. All the rules are in one table, in
// device_work.cpp.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_WORK_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_WORK_H_

#include <optional>
#include <string_view>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

enum class Work : unsigned char { kCompute, kCommunication, kCopy, kMemset, kWait };

// The arguments in a trace that the rules read. A reader keeps these even if it keeps no others.
inline constexpr std::string_view kTellingArguments[] = {"Collective name", "hlo_category",
                                                         "direction", "wait_on_stream"};

class WorkSorter {
 public:
  explicit WorkSorter(const ProfileData& data) : data_(data) {}

  // What a device's activity is: by its arguments if they say, else by the operator that launched
  // it, else by its name.
  Work Of(const Result& activity);

 private:
  using Answers = support::HashMap<Id, std::optional<Work>>;

  const ProfileData& data_;
  Answers by_attributes_;
  Answers by_operator_;
  Answers by_name_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_WORK_H_
