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
  // A foreign slice is one whose category is not one of Kineto's. It is stored as a scope until
  // ApplyLaneRoles works out what it is from its process and thread.
  struct Foreign {
    Index result;
    std::uint64_t correlation_id;
    bool names_a_stream;  // It has "stream" and "correlation" arguments, like Kineto's device work.
    Id attributes;        // Its kTellingArguments.
  };
  // One end of a flow, which is the trace format's arrow, as from a launch to device work.
  struct FlowEnd {
    Id flow;  // The same for both ends.
    Id name;  // In ProfileData::strings.
    Index track;
    std::int64_t ns;
    bool is_start;
  };

  FileEvents(ProfileData& profile, LeftOut* left)
      : data(profile),
        first(static_cast<Index>(profile.results.size())),
        lanes(profile),
        left_out(left) {}

  // Notes that the file holds `count` more of `what`, which the Results do not keep.
  void LeaveOut(const std::string& what, std::uint64_t count = 1) const {
    if (left_out != nullptr && count > 0) (*left_out)[what] += count;
  }

  ProfileData& data;
  const Index first;  // The index in `data.results` of this file's first result.
  Lanes lanes;
  LeftOut* const left_out;  // Null if the caller does not want to know what was left out.
  std::vector<Foreign> foreign;
  std::vector<Index> any_work;  // Device work whose category does not say that it is a kernel.
  std::vector<FlowEnd> flow_ends;
  bool is_keyways = false;  // Whether keyway wrote the file.
  // Whether any slice has one of the Kineto categories that keyway keeps.
  bool has_kineto_categories = false;
  // Most producers other than Kineto may record no launches, or nothing to link them by.
  bool may_lack_launches = false;
  // How many slices were skipped because of their category.
  std::size_t left_out_slices = 0;
  // How many foreign slices are counted as CPU time only by default: the producer is not known, and
  // their process has no Kineto events.
  std::size_t unexplained_slices = 0;
  // Set by ApplyLaneRoles. Null if no producer is recognised by the process names, as with Kineto.
  const Producer* producer = nullptr;
};

// Identifies the file's producer, and converts or drops each foreign slice according to the role of
// its lane. It also tells a device's copies from its kernels, and drops its waits. Dropping results
// changes the indices of others, so this must run after every step that relies on saved indices,
// such as EventReader::Finish.
void ApplyLaneRoles(FileEvents& file);

// Gives each operator and scope from `first` on that has no stack one made of the Python frames
// that enclose it in time.
void AddPythonStacks(ProfileData& data, Index first);

// Returns one sentence for each reason to doubt the file's figures. `links` is what Link returned
// for the file.
std::vector<std::string> FindDoubts(const FileEvents& file, const LinkAmbiguities& links);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_EVENTS_H_
