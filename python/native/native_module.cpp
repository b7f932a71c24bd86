// keyway._native: the profiler's C++ API, as the package needs it. It does not link PyTorch.

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/version.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/profiler_plugin/session/kept_cycles.h"
#include "keyway/python/native/bindings.h"

namespace keyway::profiler {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using python::WithoutGil;

void BindCapture(nb::module_& module) {
  nb::class_<ExportTarget>(module, "ExportTarget")
      .def(
          "__init__",
          [](ExportTarget* self, const std::filesystem::path& path,
             std::optional<std::pair<int, int>> rank_and_size,
             bool is_child) { new (self) ExportTarget{path, rank_and_size, is_child}; },
          "path"_a, "rank_and_size"_a.none(), "is_child"_a);
  module.def("start_capture", &StartCapture);
  module.def(
      "allow_attach",
      [](double stall_seconds, bool counts_events) { AllowAttach({stall_seconds, counts_events}); },
      WithoutGil());
  module.def("note_rank", &NoteRank);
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

void BindProfile(nb::module_& module) {
  nb::class_<SummaryOptions>(module, "SummaryOptions")
      .def(nb::init<>())
      .def_rw("group_by_overload", &SummaryOptions::group_by_overload)
      .def_rw("group_by_shapes", &SummaryOptions::group_by_shapes)
      .def_rw("group_by_line", &SummaryOptions::group_by_line)
      .def_rw("group_by_module", &SummaryOptions::group_by_module)
      .def_rw("group_by_label", &SummaryOptions::group_by_label)
      .def_rw("group_by_dtype", &SummaryOptions::group_by_dtype)
      .def_rw("group_by_stack", &SummaryOptions::group_by_stack)
      .def_rw("torch_compatible", &SummaryOptions::torch_compatible);

  const auto export_trace = [](const Profile& self, const ExportTarget& target,
                               std::vector<std::pair<std::string, std::string>> json_metadata) {
    ExportTraceTo(target, self, std::move(json_metadata));
  };
  const auto export_stacks = [](const Profile& self, const ExportTarget& target, bool device) {
    ExportStacksTo(target, self, device ? StackMetric::kDeviceTime : StackMetric::kSelfCpuTime);
  };
  module.def("is_about_overwriting", &IsAboutOverwriting);
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def_prop_ro("warnings", &Profile::warnings)
      .def("key_averages", &KeyAverages, WithoutGil())
      .def(
          "explain", [](const Profile& self) { return FormatExplanation(Explain(self)); },
          WithoutGil())
      .def("without_pauses", &WithoutPauses, WithoutGil())
      .def("export_chrome_trace", export_trace, WithoutGil())
      .def("export_stacks", export_stacks, WithoutGil());

  nb::class_<internal::KeptCycles>(module, "KeptCycles")
      .def(nb::init<std::size_t>())
      .def("add", &internal::KeptCycles::Add)
      .def("joined_with", [](internal::KeptCycles self, const Profile& latest) {
        self.Add(latest);
        return self.empty() ? latest : self.Join();
      });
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
      .def_rw("profile_memory", &Options::profile_memory)
      .def_rw("with_stack", &Options::with_stack)
      .def_rw("device", &Options::device)
      .def_rw("device_options", &Options::device_options)
      .def_rw("max_bytes", &Options::max_bytes)
      .def_rw("ring_bytes", &Options::ring_bytes)
      .def_rw("stream_to", &Options::stream_to)
      .def_rw("stream_max_bytes", &Options::stream_max_bytes)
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
  module.attr("VERSION") = std::to_string(KEYWAY_VERSION_MAJOR) + "." +
                           std::to_string(KEYWAY_VERSION_MINOR) + "." +
                           std::to_string(KEYWAY_VERSION_PATCH);
  keyway::python::BindHooks(module);
  keyway::python::BindRows(module);
  kp::BindCapture(module);
  kp::BindProfile(module);
  kp::BindSession(module);
  module.def("report_counter", &kp::ReportCounter, nanobind::arg("name"), nanobind::arg("value"),
             "Records the value that a counter has from now on. A trace shows it as a graph.");
}
