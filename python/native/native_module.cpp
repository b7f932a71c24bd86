// keyway._native: the profiler's C++ API, as the package needs it. It does not link PyTorch.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/columns.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/profiler.h"

namespace keyway::profiler {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// A session calls back into Python, which takes the GIL, while it holds its own lock. To avoid
// deadlock, every call that may wait for that lock releases the GIL first.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindCapture(nb::module_& module) {
  nb::class_<ExportTarget>(module, "ExportTarget")
      .def(
          "__init__",
          [](ExportTarget* self, const std::filesystem::path& path,
             std::optional<std::pair<int, int>> rank_and_size,
             bool is_child) { new (self) ExportTarget{path, rank_and_size, is_child}; },
          "path"_a, "rank_and_size"_a.none(), "is_child"_a);
  module.def("start_capture", &StartCapture);
  module.def("is_capturing", &IsCapturing);
  module.def("finish_capture", &FinishCapture);
  module.def("finish_capture_after_python", [] { Py_AtExit(&FinishCapture); });
  module.def("finish_capture_before_sigterm", &FinishCaptureBeforeSigterm);
  // os.environ is a copy that Python made when it started, and the library may since have set this.
  module.def("run_variable", [] {
    const char* const value = std::getenv("KEYWAY_RUN");
    return nb::bytes(value != nullptr ? value : "");
  });
}

void BindRows(nb::module_& module) {
  nb::class_<FunctionEvent> row(module, "FunctionEvent");
  for (const Column& column : Columns()) {
    for (const std::string_view name : {column.name, column.torch_name}) {
      // "stack" and "input_shapes" are text as columns but lists in PyTorch, so they are bound
      // below.
      if (name.empty() || name == "stack" || name == "input_shapes") continue;
      row.def_prop_ro(name.data(),
                      [get = column.get](const FunctionEvent& self) { return get(self); });
    }
  }
  row.def_ro("stack", &FunctionEvent::stack);
  row.def_prop_ro("input_shapes", [](const FunctionEvent& self) {
    return nb::module_::import_("json").attr("loads")(self.shapes.empty() ? "[]" : self.shapes);
  });
  row.def("__repr__", [](const FunctionEvent& self) {
    return nb::str("<FunctionEvent {!r} count={} self_cpu_us={:.3f}>")
        .format(self.name, self.count, self.self_cpu_us);
  });

  nb::class_<Summary>(module, "Summary")
      .def("__len__", [](const Summary& self) { return self.rows().size(); })
      .def("row", [](const Summary& self, std::size_t index) { return self.rows().at(index); })
      .def_prop_ro("self_cpu_us", &Summary::self_cpu_us)
      .def_prop_ro("self_device_us", &Summary::self_device_us)
      .def_prop_ro("dropped_events", &Summary::dropped_events)
      .def_prop_ro("warnings", &Summary::warnings)
      .def("table",
           [](const Summary& self, std::string sort_by, int row_limit, std::size_t name_width,
              bool with_percentiles) {
             return FormatTable(self,
                                {std::move(sort_by), row_limit, name_width, with_percentiles});
           })
      .def("prometheus", &FormatPrometheus)
      .def(
          "export_prometheus",
          [](const Summary& self, const ExportTarget& target, const MetricLabels& labels) {
            ExportMetricsTo(target, self, labels);
          },
          WithoutGil());

  nb::class_<Statistics>(module, "Statistics")
      .def(nb::init<>(), WithoutGil())
      .def("read", &Statistics::Read, WithoutGil())
      .def("read_and_reset", &Statistics::ReadAndReset, WithoutGil());
}

void BindProfile(nb::module_& module) {
  nb::class_<SummaryOptions>(module, "SummaryOptions")
      .def(nb::init<>())
      .def_rw("group_by_overload", &SummaryOptions::group_by_overload)
      .def_rw("group_by_shapes", &SummaryOptions::group_by_shapes)
      .def_rw("group_by_stack", &SummaryOptions::group_by_stack)
      .def_rw("torch_compatible", &SummaryOptions::torch_compatible);

  const auto export_trace = [](const Profile& self, const ExportTarget& target,
                               std::vector<std::pair<std::string, std::string>> metadata) {
    ExportTraceTo(target, self, std::move(metadata));
  };
  const auto export_stacks = [](const Profile& self, const ExportTarget& target, bool device) {
    ExportStacksTo(target, self, device ? StackMetric::kDeviceTime : StackMetric::kSelfCpuTime);
  };
  module.def("is_about_overwriting", &IsAboutOverwriting);
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def_prop_ro("warnings", &Profile::warnings)
      .def("key_averages", &KeyAverages, WithoutGil())
      .def("function_events", &FunctionEvents, WithoutGil())
      .def("export_chrome_trace", export_trace, WithoutGil())
      .def("export_stacks", export_stacks, WithoutGil());
}

void BindSession(nb::module_& module) {
  // Under the names that torch.profiler.ProfilerAction has for them.
  nb::enum_<StepAction>(module, "StepAction")
      .value("NONE", StepAction::kSkip)
      .value("WARMUP", StepAction::kWarmUp)
      .value("RECORD", StepAction::kRecord)
      .value("RECORD_AND_SAVE", StepAction::kRecordAndFinish);

  nb::class_<DeviceOptions>(module, "DeviceOptions")
      .def_rw("wait_at_stop", &DeviceOptions::wait_at_stop)
      .def_rw("tear_down", &DeviceOptions::tear_down);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("record_shapes", &Options::record_shapes)
      .def_rw("with_flops", &Options::with_flops)
      .def_rw("with_stack", &Options::with_stack)
      .def_rw("device", &Options::device)
      .def_rw("device_options", &Options::device_options)
      .def_rw("max_bytes", &Options::max_bytes)
      .def_rw("ring_bytes", &Options::ring_bytes)
      .def_rw("stream_to", &Options::stream_to)
      .def_rw("custom_schedule", &Options::custom_schedule)
      .def_rw("on_profile", &Options::on_profile);

  nb::class_<Session>(module, "Session")
      .def(nb::init<Options>(), WithoutGil())
      .def("step", &Session::Step, WithoutGil())
      .def("snapshot", &Session::Snapshot, WithoutGil())
      .def("stop", &Session::Stop, WithoutGil());
}

}  // namespace
}  // namespace keyway::profiler

NB_MODULE(_native, module) {
  namespace kp = keyway::profiler;
  // A session may be left running until exit, which nanobind would report as a leak.
  nanobind::set_leak_warnings(false);
  module.attr("TORCH_VERSION") = KEYWAY_TORCH_VERSION;
  kp::BindCapture(module);
  kp::BindRows(module);
  kp::BindProfile(module);
  kp::BindSession(module);
  module.def("report_counter", &kp::ReportCounter, nanobind::arg("name"), nanobind::arg("value"),
             "Records the value that a counter has from now on. A trace shows it as a graph.");
}
