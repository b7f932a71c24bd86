import os
from collections.abc import Callable
from enum import Enum
from typing import Any, Final

TORCH_VERSION: Final[str]

class FunctionEvent:
    """One row: the fields of the C++ FunctionEvent, also under PyTorch's names for them.

    Times are microseconds, and percentages are numbers from 0 to 100. It cannot be changed.
    """

    name: Final[str]
    key: Final[str]
    kind: Final[str]
    overload: Final[str]
    overload_name: Final[str]
    backend: Final[str]
    fell_back_from: Final[str]
    shapes: Final[str]
    count: Final[int]
    flops: Final[int]
    self_cpu_memory_bytes: Final[int]
    cpu_memory_bytes: Final[int]
    self_device_memory_bytes: Final[int]
    device_memory_bytes: Final[int]
    self_cpu_memory_usage: Final[int]
    cpu_memory_usage: Final[int]
    self_device_memory_usage: Final[int]
    device_memory_usage: Final[int]
    self_cpu_us: Final[float]
    cpu_total_us: Final[float]
    cpu_avg_us: Final[float]
    self_device_us: Final[float]
    device_total_us: Final[float]
    device_avg_us: Final[float]
    self_cpu_time_total: Final[float]
    cpu_time_total: Final[float]
    cpu_time: Final[float]
    self_device_time_total: Final[float]
    device_time_total: Final[float]
    device_time: Final[float]
    self_cpu_percent: Final[float]
    total_cpu_percent: Final[float]
    self_device_percent: Final[float]
    total_device_percent: Final[float]
    cpu_min_us: Final[float]
    cpu_max_us: Final[float]
    cpu_p50_us: Final[float]
    cpu_p90_us: Final[float]
    cpu_p99_us: Final[float]
    device_min_us: Final[float]
    device_max_us: Final[float]
    device_p50_us: Final[float]
    device_p90_us: Final[float]
    device_p99_us: Final[float]
    is_async: Final[bool]
    graph_id: Final[int | None]
    thread_id: Final[int | None]
    thread: Final[int | None]
    stack: Final[list[str]]
    input_shapes: Final[list[list[Any]]]

class ExportTarget:
    def __init__(
        self, path: str | os.PathLike[str], rank_and_size: tuple[int, int] | None, is_child: bool
    ) -> None: ...

class Summary:
    self_cpu_us: Final[float]
    self_device_us: Final[float]
    dropped_events: Final[int]
    warnings: Final[list[str]]
    def __len__(self) -> int: ...
    def row(self, index: int, /) -> FunctionEvent: ...
    def table(
        self, sort_by: str, row_limit: int, name_width: int, with_percentiles: bool, /
    ) -> str: ...
    def prometheus(self, labels: list[tuple[str, str]], /) -> str: ...
    def export_prometheus(self, target: ExportTarget, labels: list[tuple[str, str]], /) -> None: ...

class Statistics:
    def read(self) -> Summary: ...
    def read_and_reset(self) -> Summary: ...

class SummaryOptions:
    group_by_overload: bool
    group_by_shapes: bool
    group_by_stack: int
    torch_compatible: bool

class Profile:
    warnings: Final[list[str]]
    def key_averages(self, options: SummaryOptions, /) -> Summary: ...
    def function_events(self, options: SummaryOptions, /) -> Summary: ...
    def export_chrome_trace(
        self, target: ExportTarget, metadata: list[tuple[str, str]], /
    ) -> None: ...
    def export_stacks(self, target: ExportTarget, device: bool, /) -> None: ...

class StepAction(Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3

class DeviceOptions:
    wait_at_stop: bool
    tear_down: bool

class Options:
    record_shapes: bool
    with_flops: bool
    with_stack: bool
    device: str
    device_options: DeviceOptions
    max_bytes: int
    ring_bytes: int
    stream_to: str
    custom_schedule: Callable[[int], StepAction]
    on_profile: Callable[[Profile], None]

class Session:
    def __init__(self, options: Options, /) -> None: ...
    def step(self) -> None: ...
    def snapshot(self) -> Profile: ...
    def stop(self) -> Profile: ...

def report_counter(name: str, value: float) -> None: ...
def start_capture(value: str, /) -> None: ...
def is_capturing() -> bool: ...
def finish_capture() -> None: ...
def finish_capture_after_python() -> None: ...
def finish_capture_before_sigterm() -> None: ...
def run_variable() -> bytes: ...
def is_about_overwriting(warning: str, /) -> bool: ...
