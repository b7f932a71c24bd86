"""Has KEYWAY_PROFILE's outputs written in the cases where Python never calls C's exit()."""

import atexit
import multiprocessing
import multiprocessing.util
import os
from collections.abc import Callable

from keyway import _native


class _Worker:
    """Travels to each worker of `multiprocessing`, such as a DataLoader's."""

    def __reduce__(self) -> tuple[Callable[[], "_Worker"], tuple[()]]:
        # A worker that is spawned unpickles this, and so imports keyway and starts its own capture.
        return _Worker, ()

    def __init__(self) -> None:
        multiprocessing.util.register_after_fork(self, _Worker._finish_with_the_worker)
        self._finish_with_the_worker()

    def _finish_with_the_worker(self) -> None:
        # A worker ends with os._exit(), after it has run these finalisers.
        multiprocessing.util.Finalize(None, _native.finish_capture, exitpriority=-100)


def finish_at_exit() -> None:
    """Covers Ctrl-C, after which Python ends itself with the signal, and workers."""
    atexit.register(_native.finish_capture)
    # Only a name with the process id gives a worker a file of its own.
    if "%p" in os.environ.get("KEYWAY_PROFILE", ""):
        # Each Process copies its parent's configuration, and a spawned one is sent it.
        multiprocessing.current_process()._config["keyway"] = _Worker()  # type: ignore[attr-defined]
