import os
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Final

VERSION: Final[str]
COLUMNS: Final[list[str]]
TORCH_COLUMNS: Final[list[str]]

class Row:
    def __init__(self, summary: Summary, index: int, /) -> None: ...

    name: Final[str]
    key: Final[str]
    kind: Final[str]
    overload: Final[str]
    overload_name: Final[str]
    backend: Final[str]
    fell_back_from: Final[str]
    shapes: Final[str]
    line: Final[str]
    module: Final[str]
    label: Final[str]
    dtype: Final[str]
    rank: Final[int | None]
    count: Final[int]
    flops: Final[int]
    flops_per_second: Final[float]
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

class ExportTarget:
    def __init__(
        self, path: str | os.PathLike[str], rank_and_size: tuple[int, int] | None, is_child: bool
    ) -> None: ...

class TimeUnit(Enum):
    any = 0
    s = 1
    ms = 2
    us = 3

class FormatOptions:
    sort_by: str
    row_limit: int
    max_name_width: int
    max_frame_width: int
    max_shapes_width: int
    time_unit: TimeUnit
    with_percentiles: bool

class Summary:
    self_cpu_us: Final[float]
    self_device_us: Final[float]
    wall_us: Final[float]
    dropped_events: Final[int]
    warnings: Final[list[str]]
    def __len__(self) -> int: ...
    def __add__(self, other: Summary, /) -> Summary: ...
    def only(self, indices: Sequence[int], /) -> Summary: ...
    def encode(self) -> bytes: ...
    @staticmethod
    def decode(data: bytes, /) -> Summary: ...
    def table(self, options: FormatOptions, /) -> str: ...
    def prometheus(self, labels: list[tuple[str, str]], options: MetricOptions, /) -> str: ...
    def export_prometheus(
        self, target: ExportTarget, labels: list[tuple[str, str]], options: MetricOptions, /
    ) -> None: ...

class MetricOptions:
    def __init__(self, names: Sequence[str], buckets: Sequence[float], /) -> None: ...

class Statistics:
    def read(self) -> Summary: ...
    def read_and_reset(self) -> Summary: ...

class SummaryOptions:
    group_by_overload: bool
    group_by_shapes: bool
    group_by_line: bool
    group_by_module: bool
    group_by_label: bool
    group_by_dtype: bool
    group_by_stack: int
    torch_compatible: bool

class Profile:
    warnings: Final[list[str]]
    def key_averages(self, options: SummaryOptions, /) -> Summary: ...
    def explain(self) -> str: ...
    def without_pauses(self, cpu_counter: str, device_counter: str, /) -> Profile: ...
    def export_chrome_trace(
        self, target: ExportTarget, metadata: list[tuple[str, str]], /
    ) -> None: ...
    def export_stacks(self, target: ExportTarget, device: bool, /) -> None: ...

class KeptCycles:
    def __init__(self, max_bytes: int, /) -> None: ...
    def add(self, cycle: Profile, /) -> None: ...
    def joined_with(self, latest: Profile, /) -> Profile: ...

class KinetoEvent:
    start_ns: Final[int]
    end_ns: Final[int]
    correlation_id: Final[int]
    linked_correlation_id: Final[int]
    sequence_number: Final[int | None]
    forward_thread_id: Final[int | None]
    device: Final[int | None]
    strides: Final[list[list[int]]]
    dtypes: Final[list[str]]
    scalar_inputs: Final[list[str]]

class EventTable:
    summary: Final[Summary]
    def __init__(self, profile: Profile, options: SummaryOptions, /) -> None: ...
    def event(self, row: int, /) -> KinetoEvent: ...
    def parent(self, row: int, /) -> int | None: ...
    def children(self, row: int, /) -> list[int]: ...

class EventToken: ...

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
    profile_memory: bool
    with_stack: bool
    device: str
    device_options: DeviceOptions
    max_bytes: int
    ring_bytes: int
    stream_to: str
    stream_max_bytes: int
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
def merge(rows: Sequence[Row], name: str | None, /) -> Summary: ...
def outermost_names(profile: Profile, /) -> list[str]: ...
def peek(address: int, size: int, /) -> bytes: ...
def observe(
    add_callback: int, scope_count: int, needs_inputs: bool, on_start: Callable[[int], None], /
) -> int: ...
def current_frames() -> list[str]: ...
def set_frame_layout(numbers: dict[str, int], hidden_codes: list[int], /) -> None: ...
def set_stacks_readable(is_readable: bool, /) -> None: ...
def attach(numbers: dict[str, int], dtypes: list[str], /) -> None: ...
def wants_shapes() -> bool: ...
def wants_stacks() -> bool: ...
def wants_events() -> bool: ...
def offer_stacks_to_sampler() -> None: ...
def watch_optimizers(code: int, /) -> None: ...
def note_rank(rank: int, world_size: int, /) -> None: ...
def allow_attach(stall_seconds: float, counts_events: bool, /) -> None: ...
def is_explaining() -> bool: ...
def give_up_device() -> None: ...
def is_capturing_memory() -> bool: ...
def hook_allocators() -> tuple[bool, bool]: ...
def unhook_allocators() -> None: ...
def add_earlier_block(address: int, size: int, /) -> None: ...
def make_all_blocks_earlier() -> None: ...
def size_of_block(address: int, /) -> int: ...
def note_parameters(parameter_type: type, no_modes: type, /) -> None: ...
def watch_modules(code: int, is_exact: bool, /) -> None: ...
def on_module_call(code: object, offset: object, /) -> None: ...
def begin_scope(name: str, /) -> EventToken: ...
def end_event(token: EventToken, /) -> None: ...
