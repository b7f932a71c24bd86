// One file's events while they are being read, and the steps that complete them.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_EVENTS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_EVENTS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/lanes.h"
#include "keyway/profiler_plugin/trace_reader/producers.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"

namespace keyway::profiler::internal {

struct FileEvents {
  // A slice whose category is not Kineto's. It is a scope until its lane is known.
  struct Foreign {
    Index result;
    std::uint64_t correlation_id;
    bool names_a_stream;  // As Kineto's device work does.
  };
  // One end of a flow from a launch to device work.
  struct FlowEnd {
    Id flow;
    Id name;  // ProfileData::strings
    Index track;
    std::int64_t ns;
    bool is_start;
  };

  FileEvents(ProfileData& profile, LeftOut* left)
      : data(profile),
        first(static_cast<Index>(profile.results.size())),
        lanes(profile),
        left_out(left) {}

  void LeaveOut(const std::string& what, std::uint64_t count = 1) const {
    if (left_out != nullptr && count > 0) (*left_out)[what] += count;
  }

  ProfileData& data;
  const Index first;  // The file's results are those from here on.
  Lanes lanes;
  LeftOut* const left_out;  // Null if nobody asks.
  std::vector<Foreign> foreign;
  std::vector<FlowEnd> flow_ends;
  bool has_kineto_categories = false;  // Other than those that are left out.
  std::size_t left_out_slices = 0;
  std::size_t unexplained_slices = 0;  // Foreign ones in a process that has none of Kineto's.
  const Producer* producer = nullptr;
};

// Finds the file's producer, and makes each foreign slice what its lane says that it is. It removes
// results, and so comes after everything that holds their indices.
void ApplyLaneRoles(FileEvents& file);

// Gives each operator and scope that has no stack the Python frames around it.
void AddPythonStacks(ProfileData& data, Index first);

// A sentence for each thing that makes the linked file's figures doubtful.
std::vector<std::string> FindDoubts(const FileEvents& file, const LinkDoubts& links);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_EVENTS_H_
