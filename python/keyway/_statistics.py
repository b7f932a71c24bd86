"""keyway.statistics, which keeps totals for each operator instead of recording events."""

from typing import Self

from keyway import _attach, _native
from keyway._rows import Rows


class statistics:
    """Counts and times PyTorch's operators on every thread, in fixed memory however long it runs.

    It runs from start() to stop(), or inside a `with`. Any thread may call any method.
    """

    def __init__(self) -> None:
        _attach.attach()
        self._running: _native.Statistics | None = None
        self._last: _native.Summary | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts counting, from zero."""
        if self._running is not None:
            raise RuntimeError("This keyway.statistics is already running. Call stop() first.")
        self._running = _native.Statistics()

    def stop(self) -> None:
        """Stops counting. key_averages() then returns the final figures."""
        self._last = self._counting().read()
        self._running = None

    def key_averages(self, *, reset: bool = False) -> Rows:
        """A row for each name. With `reset`, counts that are running then start again from zero."""
        if self._running is None and self._last is not None:
            return Rows(self._last)
        return Rows(self._counting().read_and_reset() if reset else self._counting().read())

    def _counting(self) -> _native.Statistics:
        if (running := self._running) is None:
            raise RuntimeError(
                "This keyway.statistics is not running. Call start(), or use `with`."
            )
        return running
