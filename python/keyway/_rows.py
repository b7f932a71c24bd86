"""Rows, the sequence that key_averages() returns, and each row of it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

from keyway import _native, _processes

_PICKLE_FORMAT = 1
_NO_LIMIT = 1 << 30


def _format_time(us: float) -> str:
    return f"{us / 1e6:.3f}s" if us >= 1e6 else f"{us / 1e3:.3f}ms" if us >= 1e3 else f"{us:.3f}us"


def _alias(name: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    return property(lambda self: convert(getattr(self, name)))


def load_rows(pickle_format: int, data: bytes, index: int | None = None) -> object:
    """Makes what was pickled. Pickles name this function, so it must stay where it is."""
    if pickle_format != _PICKLE_FORMAT:
        raise ValueError("These rows were pickled by a later keyway. Upgrade to read them.")
    rows = Rows(_native.Summary.decode(data))
    return rows if index is None else rows[index]


class FunctionEvent(_native.Row):
    """One row: the fields of the C++ FunctionEvent, also under PyTorch's names for them.

    Times are microseconds, and percentages are numbers from 0 to 100. It cannot be changed. `a + b`
    is a row of both, `vars(row)` has every field, and it can be pickled.
    """

    __slots__ = ("_index", "_summary")

    def __init__(self, summary: _native.Summary, index: int) -> None:
        super().__init__(summary, index)
        self._summary, self._index = summary, index

    cuda_time: float = _alias("device_time")
    cuda_time_total: float = _alias("device_time_total")
    self_cuda_time_total: float = _alias("self_device_time_total")
    cuda_memory_usage: int = _alias("device_memory_usage")
    self_cuda_memory_usage: int = _alias("self_device_memory_usage")
    cpu_time_str: str = _alias("cpu_time", _format_time)
    cpu_time_total_str: str = _alias("cpu_time_total", _format_time)
    self_cpu_time_total_str: str = _alias("self_cpu_time_total", _format_time)
    device_time_str: str = _alias("device_time", _format_time)
    device_time_total_str: str = _alias("device_time_total", _format_time)
    self_device_time_total_str: str = _alias("self_device_time_total", _format_time)
    is_user_annotation: bool = _alias("kind", lambda kind: kind in ("scope", "graph"))
    # What PyTorch gives for any event that is not of its RPC or its legacy profiler.
    is_remote = is_legacy = is_python_function = False
    node_id = -1

    @property
    def input_shapes(self) -> list[list[Any]]:
        """The sizes of each input, if shapes were recorded and the rows are grouped by them.

        A list of tensors has none here, as in PyTorch.
        """
        shapes = self.structured_input_shapes
        return [[] if each and isinstance(each[0], list) else each for each in shapes]

    @property
    def structured_input_shapes(self) -> list[list[Any]]:
        """As input_shapes, with the sizes of each tensor in a list."""
        import json

        shapes: list[list[Any]] = json.loads(self.shapes or "[]")
        return shapes

    @property
    def use_device(self) -> str | None:
        """ "cuda" if its profile has any device time."""
        return "cuda" if self._summary.self_device_us or self.device_total_us else None

    @property
    def device_type(self) -> Any:
        """DeviceType.CUDA for a kernel, a copy or a memset, and otherwise DeviceType.CPU."""
        from torch.autograd import DeviceType

        return DeviceType.CUDA if self.kind == "device" else DeviceType.CPU

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        names = (*_native.COLUMNS, *_native.TORCH_COLUMNS)
        return {name: getattr(self, name) for name in names}

    def __add__(self, other: "FunctionEvent") -> "FunctionEvent":
        if not isinstance(other, FunctionEvent):
            return NotImplemented
        return FunctionEvent(_native.merge([self, other], None), 0)

    def __radd__(self, zero: Literal[0]) -> "FunctionEvent":  # For sum().
        return self if zero == 0 else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return load_rows, (_PICKLE_FORMAT, self._summary.only([self._index]).encode(), 0)

    def __repr__(self) -> str:
        fields = f"{self.name!r} count={self.count} self_cpu_us={self.self_cpu_us:.3f}"
        return f"<{type(self).__name__} {fields}>"


_Row = TypeVar("_Row", bound=FunctionEvent)


class Table(Sequence[_Row], Generic[_Row]):
    """What Rows and Events share. A row never changes, and can outlive the profiler."""

    def __init__(self, summary: _native.Summary) -> None:
        self._summary = summary
        self._order: Sequence[int] = range(len(summary))  # Of the summary's rows.

    def _row(self, index: int) -> _Row:
        raise NotImplementedError

    def _outermost(self) -> list[int]:
        raise NotImplementedError

    def _in_order(self) -> _native.Summary:
        return self._summary if isinstance(self._order, range) else self._summary.only(self._order)

    def __len__(self) -> int:
        return len(self._summary)

    @overload
    def __getitem__(self, index: int) -> _Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Row]: ...
    def __getitem__(self, index: int | slice) -> _Row | list[_Row]:
        chosen = self._order[index]
        return self._row(chosen) if isinstance(chosen, int) else [*map(self._row, chosen)]

    def __str__(self) -> str:
        return self.table()

    def __reduce__(self) -> tuple[Any, ...]:
        return load_rows, (_PICKLE_FORMAT, self._in_order().encode())

    def _repr_html_(self) -> str:
        from html import escape

        device = ("self_device_us", "device_total_us") if self.self_device_time_total else ()
        names = ("name", "self_cpu_percent", "self_cpu_us", "cpu_total_us", *device, "count")
        rows = sorted(self, key=lambda row: (-row.self_device_us, -row.self_cpu_us))[:100]
        lines = ["".join(f"<th>{name}</th>" for name in names)]
        for row in rows:
            cells = (getattr(row, name) for name in names)
            texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
            lines.append("".join(f"<td>{escape(text)}</td>" for text in texts))
        notes = [f"Rows not shown: {len(self) - len(rows)}"] if len(rows) < len(self) else []
        footer = "".join(f"<p>{escape(note)}</p>" for note in notes + self.warnings)
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>{footer}"

    @property
    def self_cpu_time_total(self) -> float:
        """All self CPU time in microseconds, of which the CPU percentages are shares."""
        return self._summary.self_cpu_us

    @property
    def self_device_time_total(self) -> float:
        """The time of all kernels, copies and memsets, in microseconds."""
        return self._summary.self_device_us

    @property
    def wall_us(self) -> float:
        """The time of the steps, or else from the first event to the last."""
        return self._summary.wall_us

    @property
    def dropped_events(self) -> int:
        """How many events were lost: past max_bytes, overwritten in a ring, or by a device."""
        return self._summary.dropped_events

    @property
    def warnings(self) -> list[str]:
        """Whatever makes these figures doubtful. The table's footer has them too."""
        return self._summary.warnings

    def sort(self, *, key: Callable[[_Row], Any], reverse: bool = False) -> None:
        """Puts the rows in another order, as a list's does."""
        self._order = sorted(self._order, key=lambda index: key(self._row(index)), reverse=reverse)

    def total_average(self) -> FunctionEvent:
        """The sum of all rows, named "Total".

        As in PyTorch, its totals count an event again for each one around it, and a kernel's time
        both for itself and for its operator. The two properties above count each once.
        """
        return FunctionEvent(_native.merge(list(self), "Total"), 0)

    def to_pandas(self) -> Any:
        """A pandas DataFrame with a column for each field."""
        import pandas

        return pandas.DataFrame(map(vars, self), columns=_native.COLUMNS)

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int | None = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: Literal["s", "ms", "us"] | None = None,
        *,
        with_percentiles: bool = False,
    ) -> str:
        """PyTorch's table. `sort_by` is a field of a row. A row_limit of -1 or None shows all."""
        if time_unit not in (None, "s", "ms", "us"):
            raise ValueError(f"The time_unit must be s, ms or us, and not {time_unit!r}.")
        options = _native.FormatOptions()
        options.sort_by = sort_by or ""
        options.row_limit = -1 if row_limit is None else min(row_limit, _NO_LIMIT)
        options.max_frame_width = max_src_column_width or _NO_LIMIT
        options.max_name_width = max_name_column_width or _NO_LIMIT
        options.max_shapes_width = max_shapes_column_width or _NO_LIMIT
        options.time_unit = _native.TimeUnit[time_unit or "any"]
        options.with_percentiles = bool(with_percentiles)
        summary = (
            self._summary.only(self._outermost()) if top_level_events_only else self._in_order()
        )
        return ("" if header is None else f"{header}\n") + summary.table(options)

    def prometheus(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        names: Sequence[str] = (),
        buckets: Sequence[float] = (),
    ) -> str:
        """Prometheus's text format, with these labels on every series.

        Its counters never go down: rows of statistics give the figures since start(), even if they
        were reset. `names` are patterns such as "aten::*", and `buckets` are bounds in seconds.
        """
        return self._summary.prometheus(
            list((labels or {}).items()), _native.MetricOptions(names, buckets)
        )

    def export_prometheus(
        self,
        path: str | os.PathLike[str],
        labels: Mapping[str, str] | None = None,
        *,
        names: Sequence[str] = (),
        buckets: Sequence[float] = (),
    ) -> None:
        """Writes prometheus() to a file, atomically.

        In the name, %r is the rank and %p the process id. Each also adds a label, `rank` or `pid`.
        """
        self._summary.export_prometheus(
            _processes.export_target(path),
            list((labels or {}).items()),
            _native.MetricOptions(names, buckets),
        )


class Rows(Table[FunctionEvent]):
    """A row for each group of events, in order of their first.

    `a + b` merges the rows of two, as if their profiles had been one. Rows can be pickled.
    """

    def __init__(self, summary: _native.Summary, profile: _native.Profile | None = None) -> None:
        super().__init__(summary)
        self._profile = profile

    def _row(self, index: int) -> FunctionEvent:
        return FunctionEvent(self._summary, index)

    def _outermost(self) -> list[int]:
        if self._profile is None:
            raise ValueError(
                "top_level_events_only needs the rows of one profile's key_averages()."
            )
        names = set(_native.outermost_names(self._profile))
        names |= {"ProfilerStep*" for name in names if name.startswith("ProfilerStep#")}
        return [index for index in self._order if self._row(index).name in names]

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self._summary + other._summary) if isinstance(other, Rows) else NotImplemented

    def __radd__(self, zero: Literal[0]) -> "Rows":  # For sum().
        return self if zero == 0 else NotImplemented
