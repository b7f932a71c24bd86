#ifndef KEYWAY_DISPATCHER_DEBUG_TRACE_OUTPUT_H_
#define KEYWAY_DISPATCHER_DEBUG_TRACE_OUTPUT_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "keyway/support/own_descriptor.h"

namespace keyway::internal {

// Where the dispatch trace writes. Whatever happens at the other end, a write raises no signal and
// never waits long; what cannot be written is dropped, and counted in the output if that recovers.
// A private helper of dispatch_trace.cpp, which serialises its use.
class TraceOutput {
 public:
  // Standard error if `path` is empty, and otherwise appends to that file. Throws if it cannot.
  explicit TraceOutput(const std::string& path);
  TraceOutput(const TraceOutput&) = delete;
  TraceOutput& operator=(const TraceOutput&) = delete;

  void Write(std::string_view lines);

 private:
  bool WriteAll(std::string_view text);

  // Where to write, or -1. If the program has closed the file, this opens it again.
  int Descriptor();

  std::string path_;  // Absolute, or empty for standard error.
  support::OwnDescriptor file_;
  bool is_closed_ = false;
  bool is_file_ = false;
  std::size_t dropped_ = 0;
  bool mid_line_ = false;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_DEBUG_TRACE_OUTPUT_H_
