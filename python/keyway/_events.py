"""Events, the sequence that events() returns, and each event of it."""

import os
from typing import Any, NamedTuple

from keyway import _native, _processes
from keyway._rows import FunctionEvent, Rows, Table


class Interval(NamedTuple):
    """Microseconds since the profile's first event began."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """Its length."""
        return self.end - self.start


class Kernel(NamedTuple):
    """A kernel, a copy or a memset. Its duration is in microseconds."""

    name: str
    device: int
    duration: float


class Event(FunctionEvent):
    """One event's row, with what PyTorch's events have. It keeps its profile alive."""

    __slots__ = ("_table",)

    def __init__(self, table: _native.EventTable, index: int) -> None:
        super().__init__(table.summary, index)
        self._table = table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and (self._table, self._index) == (
            other._table,
            other._index,
        )

    def __hash__(self) -> int:
        return self._index

    @property
    def _view(self) -> _native.KinetoEvent:
        return self._table.event(self._index)

    def _children(self) -> list["Event"]:
        return [Event(self._table, index) for index in self._table.children(self._index)]

    @property
    def time_range(self) -> Interval:
        """When it began and ended."""
        view, first_ns = self._view, self._table.event(0).start_ns
        return Interval((view.start_ns - first_ns) / 1000, (view.end_ns - first_ns) / 1000)

    @property
    def cpu_parent(self) -> "Event | None":
        """The event that was open when it began. Device work has none."""
        index = None if self.kind == "device" else self._table.parent(self._index)
        return None if index is None else Event(self._table, index)

    @property
    def cpu_children(self) -> list["Event"]:
        """The events whose cpu_parent it is."""
        return [child for child in self._children() if child.kind != "device"]

    @property
    def kernels(self) -> list[Kernel]:
        """The device work that it launched itself."""
        work = (child for child in self._children() if child.kind == "device")
        return [Kernel(each.name, each.device_index, each.device_total_us) for each in work]

    @property
    def id(self) -> int:
        """Its correlation id. A runtime call shares one with the work that it launched."""
        return self._view.correlation_id

    @property
    def external_id(self) -> int:
        """Its "External id" in an exported trace."""
        return self.linked_correlation_id or self.id

    @property
    def linked_correlation_id(self) -> int:
        """For a runtime call or device work, the id of the event that it belongs to."""
        return self._view.linked_correlation_id

    @property
    def sequence_nr(self) -> int:
        """What a forward event shares with its backward ones, or -1."""
        number = self._view.sequence_number
        return -1 if number is None else number

    @property
    def fwd_thread(self) -> int:
        """For a backward event, the thread of its forward one. Otherwise 0."""
        return self._view.forward_thread_id or 0

    @property
    def device_index(self) -> int:
        """The device of device work, or -1."""
        device = self._view.device
        return -1 if device is None else device

    @property
    def device_resource_id(self) -> int | None:
        """Its stream or its thread."""
        return self.thread_id

    @property
    def trace_name(self) -> str:
        """Its name in an exported trace."""
        return self.name

    @property
    def input_dtypes(self) -> list[str]:
        """The type of each input, if shapes were recorded."""
        return self._view.dtypes

    @property
    def structured_input_strides(self) -> list[list[int]]:
        """The strides of each input, if shapes were recorded. A list of tensors has none."""
        return self._view.strides

    @property
    def concrete_inputs(self) -> list[Any]:
        """The value of each input that is a number or a list of them, and None for any other."""
        import ast

        def value_of(text: str) -> Any:
            try:
                return float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text)
            except (SyntaxError, ValueError):
                return None

        inputs = zip(self._view.scalar_inputs, self.input_dtypes, strict=True)
        return [value_of(text) if kind.startswith("Scalar") else None for text, kind in inputs]


class Results:
    """What a profiler and its events both offer."""

    def _profile(self) -> _native.Profile:
        raise NotImplementedError

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool = False,
        *,
        group_by_input_shapes: bool = False,
        group_by_line: bool = False,
        group_by_module: bool = False,
        group_by_label: bool = False,
        group_by_dtype: bool = False,
        torch_compatible: bool = False,
    ) -> Rows:
        """A row for each name. With torch_compatible, events are counted by PyTorch's rules.

        A line needs with_stack, a module with_modules, and a dtype record_shapes. A label is the
        innermost record_function. A backward event has those of its forward one.

        PyTorch spells the first argument both ways. Python functions are in keyway's stacks, and
        are not events, so there are none to include.
        """
        options = _native.SummaryOptions()
        options.group_by_shapes = bool(group_by_input_shape or group_by_input_shapes)
        options.group_by_stack = group_by_stack_n
        options.group_by_overload = bool(group_by_overload_name)
        options.group_by_line = bool(group_by_line)
        options.group_by_module = bool(group_by_module)
        options.group_by_label = bool(group_by_label)
        options.group_by_dtype = bool(group_by_dtype)
        options.torch_compatible = bool(torch_compatible)
        profile = self._profile()
        return Rows(profile.key_averages(options), profile)

    def export_stacks(
        self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total"
    ) -> None:
        """Writes folded stacks for a flame graph, in microseconds."""
        metrics = self.supported_export_stacks_metrics()
        if metric not in metrics:
            raise ValueError(f"The metric must be one of {', '.join(metrics)}.")
        self._profile().export_stacks(_processes.export_target(path), metric != metrics[0])

    def supported_export_stacks_metrics(self) -> list[str]:
        """The metrics that export_stacks takes."""
        return ["self_cpu_time_total", "self_cuda_time_total", "self_device_time_total"]


class Events(Table[Event], Results):
    """A row for each event, by its start. When pickled they become Rows, without their tree."""

    def __init__(self, profile: _native.Profile, with_stack: bool) -> None:
        options = _native.SummaryOptions()
        options.group_by_stack = 256 if with_stack else 0
        options.group_by_line = options.group_by_module = with_stack
        self._table = _native.EventTable(profile, options)
        self._source = profile
        super().__init__(self._table.summary)

    def _profile(self) -> _native.Profile:
        return self._source

    def _row(self, index: int) -> Event:
        return Event(self._table, index)

    def _outermost(self) -> list[int]:
        return [index for index in self._order if self._table.parent(index) is None]

    @property
    def function_events(self) -> "Events":
        """These, for code that reaches them through a profile's `profiler`."""
        return self

    def __add__(self, other: "Events | list[Event]") -> list[Event]:
        return [*self, *other]

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """As the profiler's own, without its metadata."""
        self._source.export_chrome_trace(_processes.export_target(path), [])
