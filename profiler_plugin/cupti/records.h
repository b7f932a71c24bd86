// CUPTI's activity records, copied out of its buffers, and then joined into a DeviceTrace.

#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_RECORDS_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_RECORDS_H_

#include <cupti.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/cupti/driver.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/support/hash_map.h"

namespace keyway::cupti {

// CUPTI has a stack of external ids for each kind. Events' tokens go on this one.
inline constexpr auto kExternalKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0;

// The fields that many records of device work have in common, so that they are stored only once.
struct Description {
  auto Tie() const {
    return std::tie(name, device, context, graph, graph_node, grid, block, registers, shared_bytes);
  }
  friend bool operator==(const Description& a, const Description& b) { return a.Tie() == b.Tie(); }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Description& description) {
    return Hash::combine(std::move(hash), description.Tie());
  }

  std::string name;  // A kernel's name is still mangled.
  std::uint32_t device = 0;
  std::uint32_t context = 0;
  std::uint32_t graph = 0;
  std::uint64_t graph_node = 0;
  // Only kernels have the rest.
  std::array<int, 3> grid{};
  std::array<int, 3> block{};
  int registers = 0;
  int shared_bytes = 0;
};

// Whether an API function starts no work and waits for none, and is so frequent that its calls
// would only crowd out the rest.
bool IsNoise(std::string_view name, bool is_driver);

// The records of one CUPTI buffer, without the calls for which IsNoise is true.
struct ParsedBuffer {
  // Reads the first `size` bytes. It calls CUPTI, so no lock of ours may be held.
  static ParsedBuffer Parse(const Cupti& cupti, std::uint8_t* buffer, std::size_t size);

  std::size_t event_count() const { return calls.size() + activities.size(); }

  std::vector<profiler::DeviceTrace::Call> calls;           // `name` is the callback id.
  std::vector<profiler::DeviceTrace::Activity> activities;  // `name` is a value of `descriptions`.
  support::HashMap<Description, std::uint32_t> descriptions;
  // Pairs of a correlation id and its external id.
  std::vector<std::pair<std::uint32_t, std::uint64_t>> external_ids;
  // CUPTI cannot step past an incomplete record. If there was one, the most bytes that are lost.
  std::size_t unread_bytes = 0;
};

// Combines the buffers into one trace. Records that refer to each other may be in different
// buffers, in any order. A call that began after `stop_ns` is left out with its work, unless it
// launched that for an event which was still open.
profiler::DeviceTrace Join(const Cupti& cupti, const std::vector<ParsedBuffer>& buffers,
                           const std::vector<DeviceInfo>& devices, std::int64_t stop_ns);

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_RECORDS_H_
