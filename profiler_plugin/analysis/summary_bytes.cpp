// Turns a Summary into bytes and back, so that the processes of a run can share one table.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {
namespace {

// Every field but the histograms, and the percentages and percentiles, which are computed again.
template <class Codec, class Row>
void VisitRow(Codec& codec, Row& row) {
  codec.Fields(row.name, row.kind, row.is_async, row.overload, row.backend, row.fell_back_from,
               row.shapes, row.graph_id, row.thread_id, row.stack, row.count, row.self_cpu_us,
               row.cpu_total_us, row.cpu_avg_us, row.self_device_us, row.device_total_us,
               row.device_avg_us, row.self_cpu_memory_bytes, row.cpu_memory_bytes,
               row.self_device_memory_bytes, row.device_memory_bytes, row.flops,
               row.flops_per_second, row.self_us_without_flops, row.line, row.module, row.label,
               row.dtype, row.rank);
}

// A plain value is its own bytes. A string or a vector is its size and then its elements.
class SummaryEncoder {
 public:
  template <class... T>
  void Fields(const T&... fields) {
    (Put(fields), ...);
  }
  std::string bytes;

 private:
  template <class T>
  void Put(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else {
      Put(value.size());
      for (const auto& element : value) Put(element);
    }
  }
  void Put(const FunctionEvent& row) {
    VisitRow(*this, row);
    const Durations durations = DurationsOf(row);
    Fields(durations.cpu, durations.device);
  }
  void Put(const Histogram& times) { Fields(times.Bins(), times.min_ns(), times.max_ns()); }
};

class SummaryDecoder {
 public:
  explicit SummaryDecoder(std::string_view bytes) : rest_(bytes) {}

  template <class... T>
  void Fields(T&... fields) {
    (Take(fields), ...);
  }

 private:
  void Require(std::size_t size) const {
    if (size > rest_.size()) throw Error("keyway: another process's figures are damaged.");
  }

  template <class T>
  void Take(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      Require(sizeof(T));
      std::memcpy(static_cast<void*>(&value), rest_.data(), sizeof(T));
      rest_.remove_prefix(sizeof(T));
    } else {
      std::size_t size = 0;
      Take(size);
      Require(size);
      value.resize(size);
      for (auto& element : value) Take(element);
    }
  }
  void Take(FunctionEvent& row) {
    VisitRow(*this, row);
    Durations durations;
    Fields(durations.cpu, durations.device);
    SetDurations(std::move(durations), row);
  }
  void Take(Histogram& times) {
    std::vector<Histogram::Bin> bins;
    std::uint64_t min_ns = 0;
    std::uint64_t max_ns = 0;
    Fields(bins, min_ns, max_ns);
    times = {bins, min_ns, max_ns};
  }

  std::string_view rest_;
};

}  // namespace

template <class Codec, class SummaryType>
void SummaryAccess::VisitFields(Codec& codec, SummaryType& summary) {
  codec.Fields(summary.rows_, summary.is_torch_compatible_, summary.with_flops_,
               summary.self_cpu_us_, summary.self_device_us_, summary.wall_us_, summary.outside_us_,
               summary.dropped_events_, summary.unfinished_events_, summary.warnings_,
               summary.device_name_);
}

std::string SummaryAccess::Encode(const Summary& summary) {
  SummaryEncoder encoder;
  VisitFields(encoder, summary);
  return std::move(encoder.bytes);
}

Summary SummaryAccess::Decode(std::string_view bytes) {
  Summary summary;
  SummaryDecoder decoder(bytes);
  VisitFields(decoder, summary);
  summary.ComputePercentages();
  return summary;
}

}  // namespace keyway::profiler::internal
