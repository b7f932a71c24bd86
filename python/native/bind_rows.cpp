// Summaries, their rows, and the events of a profile.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/columns.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/python/native/bindings.h"

namespace keyway::python {
namespace {

namespace kp = profiler;
using kp::FunctionEvent;
using kp::KinetoEvent;
using kp::Summary;
using kp::internal::SummaryAccess;

// A row for each event, and the view of its Result.
struct EventTable {
  EventTable(kp::Profile of, const kp::SummaryOptions& options)
      : profile(std::move(of)), summary(SummaryAccess::OfEachEvent(profile, options, &events)) {}

  // None for an allocation, which has no row.
  std::optional<std::size_t> RowOf(std::optional<KinetoEvent> event) const {
    if (!event) return std::nullopt;
    auto at = std::partition_point(events.begin(), events.end(), [&](KinetoEvent each) {
      return each.start_ns() < event->start_ns();
    });
    while (at != events.end() && *at != *event && at->start_ns() == event->start_ns()) ++at;
    if (at == events.end() || *at != *event) return std::nullopt;
    return at - events.begin();
  }

  kp::Profile profile;
  std::vector<KinetoEvent> events;
  Summary summary;
};

void BindRow(nb::module_& module) {
  nb::class_<FunctionEvent> row(module, "Row");
  row.def("__init__", [](FunctionEvent* self, const Summary& summary, std::size_t index) {
    new (self) FunctionEvent(summary.rows().at(index));
  });
  nb::list names;
  nb::list torch_names;
  for (const kp::Column& column : kp::Columns()) {
    names.append(column.name);
    if (!column.torch_name.empty()) torch_names.append(column.torch_name);
    for (const std::string_view name : {column.name, column.torch_name}) {
      // "stack" and "input_shapes" are text as columns but lists in PyTorch.
      if (name.empty() || name == "stack" || name == "input_shapes") continue;
      row.def_prop_ro(name.data(),
                      [get = column.get](const FunctionEvent& self) { return get(self); });
    }
  }
  row.def_ro("stack", &FunctionEvent::stack);
  module.attr("COLUMNS") = names;
  module.attr("TORCH_COLUMNS") = torch_names;

  // A summary of one row, which is the sum of these.
  module.def(
      "merge",
      [](const std::vector<const FunctionEvent*>& rows, const std::optional<std::string>& name) {
        FunctionEvent sum = name ? FunctionEvent() : *rows.at(0);
        if (name) sum.name = *name;
        for (std::size_t i = name ? 0 : 1; i < rows.size(); ++i)
          SummaryAccess::AddRow(*rows[i], sum);
        Summary summary;
        SummaryAccess::Rows(summary).push_back(std::move(sum));
        return summary;
      },
      nb::arg(), nb::arg().none());
}

void BindSummary(nb::module_& module) {
  using Unit = kp::FormatOptions::TimeUnit;
  nb::enum_<Unit>(module, "TimeUnit")
      .value("any", Unit::kAny)
      .value("s", Unit::kSeconds)
      .value("ms", Unit::kMilliseconds)
      .value("us", Unit::kMicroseconds);
  nb::class_<kp::FormatOptions>(module, "FormatOptions")
      .def(nb::init<>())
      .def_rw("sort_by", &kp::FormatOptions::sort_by)
      .def_rw("row_limit", &kp::FormatOptions::row_limit)
      .def_rw("max_name_width", &kp::FormatOptions::max_name_width)
      .def_rw("max_frame_width", &kp::FormatOptions::max_frame_width)
      .def_rw("max_shapes_width", &kp::FormatOptions::max_shapes_width)
      .def_rw("time_unit", &kp::FormatOptions::time_unit)
      .def_rw("with_percentiles", &kp::FormatOptions::with_percentiles);

  nb::class_<Summary>(module, "Summary")
      .def("__len__", [](const Summary& self) { return self.rows().size(); })
      .def("__add__", [](Summary self, const Summary& other) { return self += other; })
      .def_prop_ro("self_cpu_us", &Summary::self_cpu_us)
      .def_prop_ro("self_device_us", &Summary::self_device_us)
      .def_prop_ro("wall_us", &Summary::wall_us)
      .def_prop_ro("dropped_events", &Summary::dropped_events)
      .def_prop_ro("warnings", &Summary::warnings)
      .def("only", &SummaryAccess::WithOnlyRows)
      .def("encode",
           [](const Summary& self) {
             const std::string bytes = SummaryAccess::Encode(self);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("decode",
                  [](const nb::bytes& bytes) {
                    return SummaryAccess::Decode({bytes.c_str(), bytes.size()});
                  })
      .def("table", &kp::FormatTable)
      .def("prometheus", &kp::FormatPrometheus)
      .def(
          "export_prometheus",
          [](const Summary& self, const kp::ExportTarget& target, const kp::MetricLabels& labels,
             const kp::MetricOptions& options) { ExportMetricsTo(target, self, labels, options); },
          WithoutGil());

  nb::class_<kp::MetricOptions>(module, "MetricOptions")
      .def(nb::init<std::vector<std::string>, std::vector<double>>());

  nb::class_<kp::Statistics>(module, "Statistics")
      .def(nb::init<>(), WithoutGil())
      .def("read", &kp::Statistics::Read, WithoutGil())
      .def("read_and_reset", &kp::Statistics::ReadAndReset, WithoutGil());
}

void BindEvents(nb::module_& module) {
  nb::class_<KinetoEvent>(module, "KinetoEvent")
      .def_prop_ro("start_ns", &KinetoEvent::start_ns)
      .def_prop_ro("end_ns", &KinetoEvent::end_ns)
      .def_prop_ro("correlation_id", &KinetoEvent::correlation_id)
      .def_prop_ro("linked_correlation_id", &KinetoEvent::linked_correlation_id)
      .def_prop_ro("sequence_number", &KinetoEvent::sequence_number)
      .def_prop_ro("forward_thread_id", &KinetoEvent::forward_thread_id)
      .def_prop_ro("device", &KinetoEvent::device)
      .def_prop_ro("strides", &KinetoEvent::strides)
      .def_prop_ro("dtypes", &KinetoEvent::dtypes)
      .def_prop_ro("scalar_inputs", &KinetoEvent::scalar_inputs);

  nb::class_<EventTable>(module, "EventTable")
      .def(nb::init<kp::Profile, const kp::SummaryOptions&>(), WithoutGil())
      .def_ro("summary", &EventTable::summary)
      .def(
          "event", [](const EventTable& self, std::size_t row) { return self.events.at(row); },
          nb::keep_alive<0, 1>())
      .def("parent", [](const EventTable& self,
                        std::size_t row) { return self.RowOf(self.events.at(row).parent()); })
      .def("children", [](const EventTable& self, std::size_t row) {
        std::vector<std::size_t> rows;
        for (const KinetoEvent child : self.events.at(row).children()) {
          if (const auto found = self.RowOf(child)) rows.push_back(*found);
        }
        return rows;
      });

  module.def(
      "outermost_names",
      [](const kp::Profile& profile) {
        std::set<std::string_view> names;
        for (const KinetoEvent event : profile.events()) {
          if (!event.parent()) names.insert(event.name());
        }
        return std::vector<std::string>(names.begin(), names.end());
      },
      WithoutGil());
}

}  // namespace

void BindRows(nb::module_& module) {
  BindRow(module);
  BindSummary(module);
  BindEvents(module);
}

}  // namespace keyway::python
