"""keyway.profile, the counterpart of torch.profiler.profile."""

import os
import warnings
import weakref
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, Self

from keyway import _attach, _native, _processes
from keyway._rows import Rows

# The arguments of torch.profiler.profile that keyway lacks, and the advice to give for each.
_UNSUPPORTED = {
    "profile_memory": "PyTorch reports allocations only to torch.profiler; use that for memory",
    "with_modules": "use with_stack, whose frames name each module's class",
    "acc_events": "without on_trace_ready, every cycle is kept anyway",
}


def _device_of(activities: Iterable[Any]) -> str:
    names = {getattr(activity, "name", repr(activity)) for activity in activities}
    if others := names - {"CPU", "CUDA"}:
        raise ValueError(
            f"keyway.profile records CPU and CUDA, and not {', '.join(sorted(others))}."
        )
    return "cuda" if "CUDA" in names else ""


_recording: weakref.WeakSet["profile"] = weakref.WeakSet()


def _stop_in_forked_child() -> None:
    for each in list(_recording):
        each._on_fork()


def _finish_streams() -> None:
    for each in list(_recording):
        if each._options.stream_to:
            each.stop()


os.register_at_fork(after_in_child=_stop_in_forked_child)


def _warn_about(finished: _native.Profile, stacklevel: int) -> None:
    for problem in finished.warnings:
        # A ring is meant to overwrite old events. Its table still reports the loss.
        if not _native.is_about_overwriting(problem):
            warnings.warn(f"keyway: {problem}", RuntimeWarning, stacklevel=stacklevel + 1)


class profile:
    """Records PyTorch's operators on every thread, from start() to stop() or inside a `with`.

    The arguments mean what they do in torch.profiler.profile, and `schedule` is what
    torch.profiler.schedule returns. Those that keyway lacks raise ValueError. It adds these:

    device: "cuda" records the GPU too, as ProfilerActivity.CUDA does. The default is the CPU alone.
    wait_at_stop: whether stopping waits for the GPU. Pass False if another thread may be capturing
        a CUDA graph that it began before start(), since waiting would break that capture.
    tear_down: detach CUPTI at the end, which otherwise can go on slowing launches.
    ring_bytes: keep only each thread's latest events, in a ring of this size.
    max_bytes: the cap on all threads' buffers, past which events are dropped and counted.
    stream_to: write the events to this .pftrace file as they come, and keep none.

    Methods that return or export results use all that has been recorded so far. With
    on_trace_ready, they use the last cycle that it was given. Any thread may call any method. Up to
    eight profilers can record at once. A forked child stops recording, unless it has a stream to
    write to.
    """

    def __init__(
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: Callable[[int], Enum] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        device: str | None = None,
        wait_at_stop: bool = True,
        tear_down: bool = False,
        ring_bytes: int = 0,
        max_bytes: int | None = None,
        stream_to: str | os.PathLike[str] | None = None,
        profile_memory: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
        experimental_config: object = None,
        execution_trace_observer: object = None,
    ) -> None:
        given = locals()
        for name in (*_UNSUPPORTED, "experimental_config", "execution_trace_observer"):
            if given[name]:
                advice = _UNSUPPORTED.get(name, "use torch.profiler for it")
                raise ValueError(f"keyway.profile does not support {name}: {advice}.")
        _attach.attach()

        self._options = _native.Options()
        self._options.record_shapes = bool(record_shapes)
        self._options.with_stack = bool(with_stack)
        self._options.with_flops = bool(with_flops)
        # A torch.device or "cuda:1" will do, since every device of a kind is recorded.
        kind = str(device or _device_of(activities or ())).partition(":")[0]
        self._options.device = "" if kind == "cpu" else kind
        self._options.device_options.wait_at_stop = bool(wait_at_stop)
        self._options.device_options.tear_down = bool(tear_down)
        self._options.ring_bytes = ring_bytes
        self._options.stream_to = os.fspath(stream_to or "")
        if max_bytes is not None:
            self._options.max_bytes = max_bytes
        # The callbacks hold only `self`, and weakly. A strong reference could form a cycle through
        # native code, which is never collected, so an abandoned profiler would record for ever.
        this = weakref.proxy(self)
        if schedule is not None:
            self._schedule = schedule
            self._options.custom_schedule = lambda n: _native.StepAction[this._schedule(n).name]
        if on_trace_ready is not None:
            self._options.on_profile = lambda finished: this._on_profile(finished)
        self._on_trace_ready = on_trace_ready
        self._session: _native.Session | None = None
        self._finished: _native.Profile | None = None
        self._is_parents = False  # Whether this is a forked child's copy of a running profiler.
        self._metadata: dict[str, str] = {}
        self.step_num = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts recording, with step 0. A profiler that has stopped can start again."""
        if self._session is not None:
            raise RuntimeError("This keyway.profile is already recording. Call stop() first.")
        self._finished = None
        self._is_parents = False
        self.step_num = 0
        self._session = _native.Session(self._options)
        _recording.add(self)
        if self._options.stream_to:
            _processes.before_os_exit(_finish_streams)

    def stop(self) -> None:
        """Stops recording. Operators that are still running are kept, as unfinished."""
        if self._is_parents:
            return
        session = self._running()
        self._session = None
        _recording.discard(self)
        finished = session.stop()
        # The handler has already warned about each cycle that it took.
        was_handled = self._finished is not None
        self._finished = finished
        if not was_handled:
            _warn_about(finished, stacklevel=3)

    def step(self) -> None:
        """Ends a step, which appears as ProfilerStep#N, and moves the schedule on."""
        session = None if self._is_parents else self._running()
        self.step_num += 1
        if session is not None:
            session.step()

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        *,
        torch_compatible: bool = False,
    ) -> Rows:
        """A row for each name. With torch_compatible, events are counted by PyTorch's rules."""
        options = _native.SummaryOptions()
        options.group_by_shapes = group_by_input_shape
        options.group_by_stack = group_by_stack_n
        options.group_by_overload = group_by_overload_name
        options.torch_compatible = torch_compatible
        return Rows(self._profile().key_averages(options))

    def events(self) -> Rows:
        """A row for each event, with its shapes and its whole stack if they were recorded."""
        options = _native.SummaryOptions()
        options.group_by_stack = 256 if self._options.with_stack else 0
        return Rows(self._profile().function_events(options))

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a top-level string to the traces that are exported from now on."""
        self._metadata[key] = value

    def export_chrome_trace(
        self, path: str | os.PathLike[str], use_python_export: bool = False
    ) -> None:
        """Writes Kineto's JSON, gzipped for a .gz name. %r is the rank, and %p the process id.

        `use_python_export` chooses between two writers of the same file in PyTorch. keyway has one.
        """
        target = _processes.export_target(path)
        self._profile().export_chrome_trace(target, list(self._metadata.items()))

    def export_stacks(
        self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total"
    ) -> None:
        """Writes folded stacks for a flame graph, in nanoseconds."""
        metrics = ("self_cpu_time_total", "self_cuda_time_total", "self_device_time_total")
        if metric not in metrics:
            raise ValueError(f"The metric must be one of {', '.join(metrics)}.")
        self._profile().export_stacks(_processes.export_target(path), metric != metrics[0])

    def _running(self) -> _native.Session:
        if self._session is None:
            raise RuntimeError("This keyway.profile is not recording. Call start(), or use `with`.")
        return self._session

    def _profile(self) -> _native.Profile:
        if self._options.stream_to:
            raise RuntimeError(
                "A profile that streams keeps no events. Give its file to keyway-trace."
            )
        if self._is_parents:
            problem = (
                "a forked child records nothing for its parent's profiler. Start one in the child."
            )
            warnings.warn(f"keyway: {problem}", RuntimeWarning, stacklevel=3)
            return _native.Profile()
        return self._finished or self._running().snapshot()

    def _on_fork(self) -> None:
        if not self._options.stream_to:
            _recording.discard(self)
            self._session = None
            self._is_parents = True

    def _on_profile(self, finished: _native.Profile) -> None:
        self._finished = finished
        _warn_about(finished, stacklevel=4)
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)
