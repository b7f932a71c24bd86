"""What is compared with what, and the target for each ratio."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """A ratio of two measurements, named as in measure.Round, or a single measurement."""

    label: str
    ours: str
    other: str | None
    other_label: str
    # The least that other/ours may be or, if `is_cost`, the most that ours/other may be.
    target: float | None = None
    is_cost: bool = False


def c10(label: str, case: str, target: float | None, program: str = "dispatch") -> Row:
    """A row against the same case on PyTorch's dispatcher."""
    return Row(label, f"{program}/{case}", f"torch/{case}", "c10", target)


def kineto(label: str, case: str, target: float | None) -> Row:
    """A row against the same case on PyTorch's profiler."""
    return Row(label, f"profiler/{case}", f"torch/{case}", "Kineto", target)


def cost(label: str, ours: str, floor: str | None, floor_label: str, most: float | None) -> Row:
    """A row that limits our cost relative to the baseline `floor`, or absolutely if it is None."""
    return Row(label, ours, floor, floor_label, most, is_cost=True)


def scaling(label: str, counter: str) -> Row:
    """A row that compares a run of ten million events with a run of one million."""
    ours, floor = f"profiler/RecordTenMillion{counter}", f"profiler/Record{counter}"
    return cost(label, ours, floor, "a million", 12 if counter.endswith("_s") else 1.2)


ROWS = [
    c10("call", "Call", None),
    cost("call", "dispatch/Call", "dispatch/FunctionPointer", "function pointer", None),
    c10("one layer and a redispatch", "Layer", 6),
    c10("a per-backend layer and a redispatch", "PerBackendLayer", 5),
    c10("a boxed call that returns a tensor", "CallBoxed", 3),
    cost(
        "a boxed call that returns a tensor",
        "dispatch/CallBoxed",
        "dispatch/CallReturningTensor",
        "typed",
        None,
    ),
    cost("a call into a C kernel", "dispatch/CallIntoC", "dispatch/Call", "typed", 4),
    c10("pass-through boxed fallback", "Fallback", 6),
    c10("one empty callback pair", "Callback", 6),
    c10("call, all in shared libraries", "Call", 5, "dispatch_shared"),
    c10("1,000 operators in random order", "ManyOperators", None),
    cost(
        "call on each of two threads",
        "dispatch/CallOnTwoThreads",
        "dispatch/Call",
        "one",
        1.1,
    ),
    cost(
        "the same for a function pointer",
        "dispatch/FunctionPointerOnTwoThreads",
        "dispatch/FunctionPointer",
        "one",
        None,
    ),
    c10("register 4,000 operators", "Register/4000", 10),
    cost(
        "register 40,000",
        "dispatch/Register/40000",
        "dispatch/Register/4000",
        "4,000",
        12,
    ),
    kineto("recorded call", "Record", 7),
    cost("recorded call", "profiler/Record", "profiler/TwoClockReads", "two clock reads", 2.0),
    Row("recorded call", "profiler/Record", "tracy/Record", "Tracy zone", 1),
    cost("recorded external event", "profiler/RecordExternal", "profiler/Record", "a call", 1.2),
    cost("recorded scope", "profiler/RecordScope", "profiler/Record", "a call", 1.2),
    kineto("recorded call with shapes", "RecordShapes", 10),
    Row("flight recorder call", "profiler/Ring", "torch/Record", "Kineto"),
    cost(
        "flight recorder call",
        "profiler/Ring",
        "profiler/TwoClockReads",
        "two clock reads",
        1.1,
    ),
    cost(
        "call in statistics mode",
        "profiler/Statistics",
        "profiler/TwoClockReads",
        "two clock reads",
        1.35,
    ),
    cost("streamed call", "profiler/Stream", "profiler/Record", "a recorded one", 1.2),
    cost(
        "events lost, streaming 5 million a second", "profiler/StreamCalls/lost_events", None, "", 0
    ),
    cost(
        "the same for 2 million with an argument",
        "profiler/StreamArguments/lost_events",
        None,
        "",
        0,
    ),
    cost("memory an event, recording", "profiler/Record/bytes_recording", None, "", 12),
    cost(
        "memory an event, at the peak of Stop() and summary",
        "profiler/Record/bytes_peak",
        None,
        "",
        12,
    ),
    kineto("Stop() and summary, a million events", "Record/stop_s", 150),
    Row("events(), after that", "profiler/Record/events_s", "torch/Record/stop_s", "Kineto's stop"),
    cost(
        "Stop(), a million overlapping requests",
        "profiler/StopOverlapping",
        "profiler/StopNested",
        "nested",
        3,
    ),
    kineto("export, a million events", "Record/export_s", 10),
    Row(
        "export in Perfetto's format",
        "profiler/Record/perfetto_s",
        "torch/Record/export_s",
        "Kineto's JSON",
        15,
    ),
    scaling("ten million events: each call", ""),
    scaling("ten million events: memory an event", "/bytes_peak"),
    scaling("ten million events: Stop() and summary", "/stop_s"),
    scaling("ten million events: export to /dev/null", "/null_s"),
    cost(
        "training step, profiled",
        "profiler/TrainingStepProfiled",
        "profiler/TrainingStep",
        "not profiled",
        None,
    ),
    Row("compile the call header", "keyway/Compile0", "torch/Compile0", "c10", 25),
    cost("compile a kernel's registration", "keyway/Kernels", None, "", 12e6),
    cost("size of a kernel's registration", "keyway/Kernels/bytes", None, "", 250),
    Row("compile 200 call sites", "keyway/Compile200", "torch/Compile200", "c10"),
    Row(
        "size of 200 call sites",
        "keyway/Compile200/bytes",
        "torch/Compile200/bytes",
        "c10",
    ),
]
