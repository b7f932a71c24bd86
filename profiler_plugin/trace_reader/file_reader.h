// What the readers of both formats share: a file's top-level keys, and the steps that link its
// events.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_READER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

class FileReader {
 public:
  FileReader(FileSource& from, ProfileData& to, LeftOut* left_out)
      : source(from), file(to, left_out), events(file, from.options().with_details) {}

  // Makes room for as many events as the file could have, if each takes at least `event_bytes`.
  void Reserve(std::size_t event_bytes);

  // Reads a top-level member other than "traceEvents".
  void ReadMetadata(std::string_view key, simdjson::dom::element value);

  // Links the results and adds the file's warnings. Returns a hash of the results, by which
  // TwinCheck notices a trace that is given twice.
  std::size_t Finish(int default_rank);

  FileSource& source;
  FileEvents file;
  EventReader events;
  std::optional<std::string> damage;  // A sentence on events that were skipped as damaged.

 private:
  ProfileData& data_ = file.data;
  const std::size_t first_counter_ = data_.counters.size();
  std::int64_t base_ns_ = 0;  // "baseTimeNanoseconds", to which the events' times are relative.
  std::optional<int> rank_;
  bool with_flops_ = false;
};

// Each reads all of `reader.source`. ReadPerfetto starts after the signature, and `parts` may be
// null.
void ReadJson(FileReader& reader);
void ReadPerfetto(FileReader& reader, InParts* parts);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_FILE_READER_H_
