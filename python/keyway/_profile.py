"""keyway.profile, the counterpart of torch.profiler.profile."""

import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, Self

from keyway import _allocations, _arguments, _attach, _modules, _native, _processes
from keyway._events import Events, Results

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


class profile(Results):
    """Records PyTorch's operators on every thread, from start() to stop() or inside a `with`.

    The arguments mean what they do in torch.profiler.profile. Those that keyway lacks raise
    ValueError. It adds these:

    device: "cuda" or "cpu", in place of `activities`. A ring or a stream is of the CPU by default.
    wait_at_stop: whether stopping waits for GPU work that is still running.
    tear_down: detach CUPTI at the end, which otherwise can go on slowing launches.
    ring_bytes: keep only each thread's latest events, in a ring of this size.
    max_bytes: the cap on all threads' buffers, past which events are dropped and counted.
    stream_to: write the events to this .pftrace file as they come, and keep none.
    stream_max_bytes: keep only the newest part of that stream, in files that take this much.

    Methods that return or export results use all that has been recorded so far. With
    on_trace_ready, they use the last cycle that it was given, except that acc_events keeps all
    cycles for events() and key_averages(). Any thread may call any method. Up to eight profilers
    can record at once. A forked child stops recording, unless it has a stream to write to.
    """

    def __init__(
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: Callable[[int], Enum] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: object = None,
        execution_trace_observer: object = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        post_processing_timeout_s: float | None = None,  # keyway has nothing to post-process.
        device: str | None = None,
        wait_at_stop: bool = True,
        tear_down: bool = False,
        ring_bytes: int = 0,
        max_bytes: int | None = None,
        stream_to: str | os.PathLike[str] | None = None,
        stream_max_bytes: int = 0,
    ) -> None:
        given = locals()
        for name, advice in _arguments.UNSUPPORTED.items():
            if given[name]:
                raise _arguments.refuse(name, advice)
        if experimental_config is not None:
            _arguments.check_experimental_config(experimental_config)
        _attach.attach(shapes=record_shapes or with_flops, stacks=with_stack or with_modules)
        if with_modules and sys.version_info < (3, 12):
            raise _arguments.refuse(
                "with_modules on Python 3.11", "use with_stack, or a later Python"
            )

        activities = list(activities or ())
        if use_cuda is not None:
            device = "cuda" if use_cuda else "cpu"
        self._options = _native.Options()
        self._options.record_shapes = bool(record_shapes)
        self._options.with_stack = bool(with_stack or with_modules)
        self._options.with_flops = bool(with_flops)
        self._options.profile_memory = bool(profile_memory)
        self._options.device = _arguments.device_of(
            device, activities, not (ring_bytes or stream_to)
        )
        self.use_device = self._options.device or None
        self.activities = set(activities) or _arguments.activities_with(self.use_device)
        self._has_cpu = "CPU" in _arguments.names_of(self.activities)
        self._options.device_options.wait_at_stop = bool(wait_at_stop)
        self._options.device_options.tear_down = bool(tear_down)
        self._options.ring_bytes = ring_bytes
        self._options.stream_to = os.fspath(stream_to or "")
        self._options.stream_max_bytes = stream_max_bytes
        if max_bytes is not None:
            self._options.max_bytes = max_bytes
        if schedule is not None:
            # The callbacks hold `self` weakly. A strong reference would form a cycle through native
            # code, which is never collected, so an abandoned profiler would record for ever.
            this = weakref.proxy(self)
            self._options.custom_schedule = lambda _: this._next_action()
            self._options.on_profile = lambda cycle: this._on_cycle(cycle)
        # Lightning changes these two while the profiler runs.
        self.schedule: Any = schedule
        self.on_trace_ready = on_trace_ready
        self.acc_events = acc_events
        self.record_shapes, self.with_stack, self.with_flops = record_shapes, with_stack, with_flops
        self.with_modules, self.profile_memory = with_modules, profile_memory
        self.current_action: Enum | None = None  # What the schedule gave for this step.
        self.step_num = 0  # What the schedule is asked about. A job that resumes may set it.
        self._make_trace_id = custom_trace_id_callback
        self._session: _native.Session | None = None
        self._has_started = False
        self._metadata: dict[str, str] = {}  # Each value is JSON.
        self._forget()

    def _forget(self) -> None:
        self._events: Events | None = None  # Kept once nothing more can be recorded.
        self._cycles = _native.KeptCycles(self._options.max_bytes)
        self._handled: _native.Profile | None = None  # The last that on_trace_ready was given.
        self._finished: _native.Profile | None = None
        self._trace_id: str | None = None
        self._is_parents = False  # Whether this is a forked child's copy of a running profiler.
        self._collects: dict[str, bool] = {}  # For each activity that has been toggled.

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts recording. A profiler that has stopped can start again.

        It then forgets what it has recorded, unless it has acc_events.
        """
        if self._session is not None:
            raise RuntimeError("This keyway.profile is already recording. Call stop() first.")
        cycles, finished, toggled = self._cycles, self._finished, self._collects
        self._forget()
        if self.acc_events and finished is not None:
            cycles.add(finished)
            self._cycles, self._collects = cycles, dict.fromkeys(toggled, True)
        if self._options.profile_memory:
            _allocations.watch(self)
            weakref.finalize(self, _allocations.unwatch, id(self))
        self._session = _native.Session(self._options)
        self._has_started = True
        self._mark_pauses()
        if self.with_modules and _attach.has_stacks():
            if not _modules.watch(self, is_exact=True):
                warnings.warn(
                    "keyway: no modules are recorded, since sys.monitoring has no free tool id.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            weakref.finalize(self, _modules.unwatch, id(self))
        _recording.add(self)
        if self._options.stream_to:
            _processes.before_os_exit(_finish_streams)

    def stop(self) -> None:
        """Stops recording, if it has not yet. Running operators are kept, as unfinished."""
        session, self._session = self._session, None
        if session is None:
            return
        _recording.discard(self)
        _modules.unwatch(id(self))
        _allocations.unwatch(id(self))
        self._finished = finished = session.stop()
        if self.schedule is None and self.on_trace_ready is not None:
            self._handle(finished)
        elif self._handled is None:
            _warn_about(self._all_cycles(finished), stacklevel=3)

    def step(self) -> None:
        """Ends a step, which appears as ProfilerStep#N, and moves the schedule on.

        After stop() it only counts.
        """
        self._require_start()
        self.step_num += 1
        if (session := self._session) is not None:
            session.step()
            self._mark_pauses()  # The step may have begun a cycle.

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[Any]) -> None:
        """Leaves what begins from now on out of the results, or takes it in again.

        It is still recorded meanwhile, and counts towards max_bytes.
        """
        if self._options.stream_to or self._options.ring_bytes:
            raise _arguments.refuse("toggling a ring or a stream", "stop it and start it again")
        self._collects |= dict.fromkeys(_arguments.names_of(activities), bool(enable))
        self._mark_pauses()

    def events(self) -> Events:
        """A row for each event, with its shapes and its whole stack if they were recorded."""
        events = self._events or Events(self._profile(), self._options.with_stack)
        if self._finished is not None:
            self._events = events
        return events

    @property
    def profiler(self) -> Events | None:
        """The events, for code that reads results from the inner profiler of PyTorch's profile."""
        return self.events() if self._has_started and not self._options.stream_to else None

    def explain(self) -> str:
        """One screen on time and memory, with what to change. with_stack gives it lines."""
        # Without what was toggled off, its time would pass for Python's.
        # So would the time between two rounds, which no steps account for.
        return self._recorded(accumulated=self.schedule is not None).explain()

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a top-level string to the traces that are exported from now on."""
        import json

        self._metadata[key] = json.dumps(value)

    def add_metadata_json(self, key: str, value: str) -> None:
        """As add_metadata, for a value that is JSON. Raises ValueError if it is not."""
        import json

        self._metadata[key] = json.dumps(json.loads(value), allow_nan=False)

    preset_metadata_json = add_metadata_json

    def get_trace_id(self) -> str:
        """What custom_trace_id_callback gives for this cycle, or else a random id."""
        if self._trace_id is None:
            self._trace_id = (self._make_trace_id or os.urandom(16).hex)()
        return self._trace_id

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        """Replaces custom_trace_id_callback."""
        self._make_trace_id = callback

    def export_chrome_trace(
        self,
        path: str | os.PathLike[str],
        use_python_export: bool = False,
        cuda_graph_annotations: object = None,
        graph_lanes: str = "none",
        default_stream: int = 7,
    ) -> None:
        """Writes Kineto's JSON, gzipped for a .gz name. %r is the rank, and %p the process id.

        `use_python_export` chooses between two writers of the same file in PyTorch. keyway has one.
        What keyway lacks gets a warning and not an error, which would cost the whole run: a .zst
        name becomes .gz, and the annotations of CUDA graphs, with their lanes, are left out.
        """
        if (path := os.fspath(path)).endswith(".zst"):
            path = path.removesuffix(".zst") + ".gz"
            warnings.warn(f"keyway has no zstd, and writes {path}.", RuntimeWarning, stacklevel=2)
        if cuda_graph_annotations:
            warnings.warn("keyway leaves cuda_graph_annotations out.", RuntimeWarning, stacklevel=2)
        if self._make_trace_id is not None:
            self.add_metadata("trace_id", self.get_trace_id())
        profile = self._profile(accumulated=False)
        profile.export_chrome_trace(_processes.export_target(path), list(self._metadata.items()))

    def export_memory_timeline(self, path: str, device: str | None = None) -> None:
        """Raises ValueError. PyTorch has deprecated it."""
        raise _arguments.refuse(
            "export_memory_timeline", "python -m keyway --memory -o FILE.html draws one"
        )

    # PyTorch's steps of start() and stop(), and of an export that it makes in the background.
    start_trace, stop_trace = start, stop

    def prepare_trace(self) -> None:
        """Does nothing, since start() needs no preparing."""

    def wait_for_exports(self) -> None:
        """Does nothing, since each export is complete when it returns."""

    def take_pending_cupti_export(self) -> None:
        """Returns None, for the same reason."""

    take_pending_cuspy_export = take_pending_cupti_export

    def _require_start(self) -> None:
        if not self._has_started:
            raise RuntimeError("This keyway.profile is not recording. Call start(), or use `with`.")

    def _counter_for(self, activity: str) -> str:
        return f"{activity} events wanted by profiler {id(self):x}"

    def _mark_pauses(self) -> None:
        # A counter is on the events' own clock.
        for activity, collects in self._collects.items():
            _native.report_counter(self._counter_for(activity), collects)

    def _all_cycles(self, latest: _native.Profile, accumulated: bool = True) -> _native.Profile:
        has_cycles = self.schedule is not None or (self.acc_events and accumulated)
        return self._cycles.joined_with(latest) if has_cycles else latest

    def _profile(self, accumulated: bool = True) -> _native.Profile:
        profile = self._recorded(accumulated)
        if self._has_cpu and not self._collects:
            return profile
        cpu = self._counter_for("CPU") if self._has_cpu else ""
        return profile.without_pauses(cpu, self._counter_for("CUDA"))

    def _recorded(self, accumulated: bool) -> _native.Profile:
        self._require_start()
        if self._options.stream_to:
            raise RuntimeError(
                "A profile that streams keeps no events. Give its file to keyway-trace."
            )
        if self._is_parents:
            problem = (
                "a forked child records nothing for its parent's profiler. Start one in the child."
            )
            warnings.warn(f"keyway: {problem}", RuntimeWarning, stacklevel=4)
            return _native.Profile()
        if self._handled is not None:
            joins = self.acc_events and accumulated
            return self._all_cycles(self._handled) if joins else self._handled
        if (session := self._session) is not None:
            return self._all_cycles(session.snapshot(), accumulated)
        return self._all_cycles(self._finished or _native.Profile(), accumulated)

    def _next_action(self) -> _native.StepAction:
        was_kept = getattr(self.current_action, "name", None) in ("RECORD", "RECORD_AND_SAVE")
        self.current_action = action = self.schedule(self.step_num)
        if not was_kept:
            _allocations.begin_cycle(self)
        return _native.StepAction[action.name]

    def _on_fork(self) -> None:
        if not self._options.stream_to:
            _recording.discard(self)
            self._session = None
            self._is_parents = True
            _allocations.unwatch(id(self))

    def _on_cycle(self, cycle: _native.Profile) -> None:
        if self.on_trace_ready is None or self.acc_events:
            self._cycles.add(cycle)
        if self.on_trace_ready is not None:
            self._handle(cycle)

    def _handle(self, cycle: _native.Profile) -> None:
        self._handled, self._trace_id = cycle, None
        _warn_about(cycle, stacklevel=5)
        if (handler := self.on_trace_ready) is not None:
            handler(self)
