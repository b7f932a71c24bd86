"""Rows, the sequence that key_averages() and events() return."""

import os
from collections.abc import Mapping, Sequence
from typing import overload

from keyway import _native, _processes


class Rows(Sequence[_native.FunctionEvent]):
    """Rows in order of their first event. They never change, and can outlive the profiler."""

    def __init__(self, summary: _native.Summary) -> None:
        self._summary = summary

    def __len__(self) -> int:
        return len(self._summary)

    @overload
    def __getitem__(self, index: int) -> _native.FunctionEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[_native.FunctionEvent]: ...
    def __getitem__(
        self, index: int | slice
    ) -> _native.FunctionEvent | list[_native.FunctionEvent]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._summary.row(chosen)
        return [self._summary.row(each) for each in chosen]

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        """All self CPU time in microseconds, of which the CPU percentages are shares."""
        return self._summary.self_cpu_us

    @property
    def self_device_time_total(self) -> float:
        """The time of all kernels, copies and memsets, in microseconds."""
        return self._summary.self_device_us

    @property
    def dropped_events(self) -> int:
        """How many events were lost: past max_bytes, overwritten in a ring, or by a device."""
        return self._summary.dropped_events

    @property
    def warnings(self) -> list[str]:
        """Whatever makes these figures doubtful. The table's footer has them too."""
        return self._summary.warnings

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_name_column_width: int = 55,
        *,
        with_percentiles: bool = False,
    ) -> str:
        """PyTorch's table. `sort_by` is a field of a row, and a negative limit shows all rows."""
        return self._summary.table(
            sort_by or "", row_limit, max_name_column_width, with_percentiles
        )

    def prometheus(self, labels: Mapping[str, str] | None = None) -> str:
        """Prometheus's text format, with these labels on every series.

        Its counters never go down: rows of statistics give the figures since start(), even if they
        were reset.
        """
        return self._summary.prometheus(list((labels or {}).items()))

    def export_prometheus(
        self, path: str | os.PathLike[str], labels: Mapping[str, str] | None = None
    ) -> None:
        """Writes prometheus() to a file, atomically.

        In the name, %r is the rank and %p the process id. Each also adds a label, `rank` or `pid`.
        """
        self._summary.export_prometheus(
            _processes.export_target(path), list((labels or {}).items())
        )
