#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_ARGS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_ARGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// The one visitor that turns payloads into a trace's categories and `args`. It must see the results
// in order of their start, and it formats what they share only once.
class TraceArgs {
 public:
  explicit TraceArgs(const ProfileData& data) : data_(data), strings_(data.strings.size()) {}

  static std::string_view Category(const Result& result);

  // Appends the members of `args` to an object.
  void Write(const Result& result, std::string& out);

  // An entry of ProfileData::strings as a JSON literal.
  const std::string& Quoted(Id string);

 private:
  void Visit(const Result& result, const OperatorPayload& op, JsonMembers& out);
  void Visit(const Result& result, const ScopePayload& scope, JsonMembers& out);
  void Visit(const Result& result, const GraphPayload& graph, JsonMembers& out);
  void Visit(const Result& result, const AllocationPayload& allocation, JsonMembers& out);
  void Visit(const Result& result, const DevicePayload& activity, JsonMembers& out);
  void Visit(const Result& result, const RuntimePayload& call, JsonMembers& out);

  void WriteAttributes(Id attributes, JsonMembers& out);
  void WriteOwnIds(const Result& result, JsonMembers& out);
  void WriteLinkedIds(const Result& result, JsonMembers& out) const;

  const ProfileData& data_;
  std::vector<std::string> strings_;
  support::HashMap<Id, std::string> inputs_;
  support::HashMap<Id, std::string> stacks_;
  support::HashMap<Id, std::string> attributes_;
  support::HashMap<int, std::uint64_t> allocated_;  // By device, modulo 2^64.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_ARGS_H_
