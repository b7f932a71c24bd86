#include "keyway/profiler_plugin/trace_reader/rocprof_reader.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/json_stream.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/lanes.h"
#include "keyway/support/hash_map.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::dom::element;

// These take a JSON pointer, such as "/id/handle". What is absent reads as null.
element MemberAt(element object, std::string_view pointer) {
  element member;
  return object.at_pointer(pointer).get(member) == simdjson::SUCCESS ? member : Null();
}
std::optional<std::int64_t> IntegerAt(element object, std::string_view pointer) {
  return IntegerOf(MemberAt(object, pointer));
}
template <class Visit>
void ForEachAt(element object, std::string_view pointer, Visit visit) {
  simdjson::dom::array array;
  if (MemberAt(object, pointer).get(array) != simdjson::SUCCESS) return;
  std::int64_t index = 0;
  for (const element each : array) visit(index++, each);
}

// Reads one process. rocprofv3 writes the tables of names before the records that refer to them.
class RocprofProcessReader {
 public:
  RocprofProcessReader(JsonStream& stream, FileReader& reader)
      : stream_(stream), events_(reader.events), file_(reader.file), data_(reader.file.data) {}

  void Read() {
    stream_.ForEachMember([this](std::string_view key) {
      if (key == "metadata") {
        process_ = &file_.lanes.ProcessOf(MemberAt(stream_.ParseValue(), "/pid"));
      } else if (key == "agents") {
        stream_.ForEachElement([this] { ReadAgent(stream_.ParseValue()); });
      } else if (key == "strings") {
        ReadNames(stream_.ParseValue());
        has_names_ = true;
      } else if (key == "kernel_symbols") {
        stream_.ForEachElement([this] { ReadKernelName(stream_.ParseValue()); });
      } else if (key == "buffer_records" || key == "callback_records") {
        if (!has_names_)
          stream_.Fail(stream_.position(),
                       "its records come before their names. Give the file as rocprofv3 wrote it");
        stream_.ForEachMember([this](std::string_view table) {
          stream_.ForEachElement([&] { ReadRecord(table, stream_.ParseValue()); });
        });
      } else {
        stream_.TakeValue();
      }
    });
  }

 private:
  void ReadAgent(element agent) {
    constexpr std::int64_t kGpuType = 2;
    if (IntegerAt(agent, "/type") == kGpuType)
      gpus_.try_emplace(IntegerAt(agent, "/id/handle").value_or(0), gpus_.size());
  }

  void ReadNames(element strings) {
    ForEachAt(strings, "/buffer_records", [this](std::int64_t kind, element names) {
      ForEachAt(names, "/operations", [&](std::int64_t operation, element name) {
        operation_names_[{kind, operation}] = data_.strings.Add(TextOf(name));
      });
    });
    ForEachAt(strings, "/marker_api", [this](std::int64_t /*index*/, element entry) {
      range_names_[IntegerAt(entry, "/key").value_or(0)] =
          data_.strings.Add(TextOf(MemberAt(entry, "/value")));
    });
  }

  void ReadKernelName(element symbol) {
    kernel_names_[IntegerAt(symbol, "/kernel_id").value_or(0)] =
        data_.strings.Add(TextOf(MemberAt(symbol, "/formatted_kernel_name")));
  }

  void ReadRecord(std::string_view table, element record) {
    const auto number = [record](std::string_view at) { return IntegerAt(record, at).value_or(0); };
    const auto on_gpu = [&](std::int64_t agent, std::int64_t queue) {
      // Only later versions say which stream it was.
      return file_.lanes.Stream(process_->rank, gpus_.count(agent) > 0 ? gpus_[agent] : 0,
                                IntegerAt(record, "/stream_id/handle").value_or(queue));
    };
    Result result;
    result.name = operation_names_[{number("/kind"), number("/operation")}];
    result.correlation_id = number("/correlation_id/internal");
    if (table == "kernel_dispatch") {
      result.Set(DevicePayload{DeviceTrace::Activity::Kind::kKernel});
      result.name = kernel_names_[number("/dispatch_info/kernel_id")];
      result.track = on_gpu(number("/dispatch_info/agent_id/handle"),
                            number("/dispatch_info/queue_id/handle"));
    } else if (table == "memory_copy") {
      result.Set(DevicePayload{DeviceTrace::Activity::Kind::kCopy, 0, number("/bytes")});
      const std::int64_t to = number("/dst_agent_id/handle");
      result.track = on_gpu(gpus_.count(to) > 0 ? to : number("/src_agent_id/handle"), 0);
    } else if (table == "hip_api" || table == "rccl_api" || table == "hsa_api") {
      result.Set(RuntimePayload{/*is_driver=*/table == "hsa_api"});
      result.track = file_.lanes.ThreadOf(*process_, number("/thread_id"));
    } else if (table == "marker_api") {
      result.Set(ScopePayload{});
      if (const Id text = range_names_[number("/correlation_id/internal")]) result.name = text;
      result.track = file_.lanes.ThreadOf(*process_, number("/thread_id"));
    } else {
      return file_.LeaveOut("records of '" + std::string(table) + "'");
    }
    result.start_ns = number("/start_timestamp");
    result.end_ns = number("/end_timestamp");
    // The times are nanoseconds since boot.
    constexpr std::int64_t kLongestUptimeNs = std::int64_t{1} << 61;
    if (result.name == 0 || result.start_ns <= 0 || result.end_ns < result.start_ns ||
        result.end_ns > kLongestUptimeNs)
      return events_.CountMalformed();
    const Index index = data_.IndexOf(events_.Append(result));
    if (table == "kernel_dispatch") file_.any_work.push_back(index);
  }

  JsonStream& stream_;
  EventReader& events_;
  FileEvents& file_;
  ProfileData& data_;
  const Lanes::Process* process_ = &file_.lanes.ProcessOf(Null());
  bool has_names_ = false;
  support::HashMap<std::int64_t, std::int64_t> gpus_;  // Each GPU's number, by its agent's handle.
  support::HashMap<std::int64_t, Id> kernel_names_;
  support::HashMap<std::int64_t, Id> range_names_;  // By correlation id.
  // By a record's kind and operation.
  support::HashMap<std::pair<std::int64_t, std::int64_t>, Id> operation_names_;
};

}  // namespace

void ReadRocprof(JsonStream& stream, FileReader& reader) {
  reader.file.data.device_name = "GPU";
  reader.file.may_lack_launches = true;
  stream.ForEachElement([&] { RocprofProcessReader(stream, reader).Read(); });
}

}  // namespace keyway::profiler::internal
