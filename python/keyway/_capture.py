"""Makes sure that KEYWAY_PROFILE's outputs are written even if Python never calls C's exit()."""

import atexit
import multiprocessing
import multiprocessing.util
import os
from collections.abc import Callable

from keyway import _native


class _Worker:
    """Makes each `multiprocessing` worker, such as a DataLoader's, write its outputs when it ends.

    A forked worker inherits this object, and a spawned worker is sent a pickled copy.
    """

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
    """Arranges to finish the capture in the two cases that skip C's exit handlers.

    After Ctrl-C, Python kills itself with SIGINT. A `multiprocessing` worker calls os._exit().
    """
    atexit.register(_native.finish_capture)
    # Workers are covered only if the output's name has the process id. Otherwise they would all
    # write to the same file.
    if "%p" in os.environ.get("KEYWAY_PROFILE", ""):
        # Each Process copies its parent's configuration, and a spawned one is sent it.
        multiprocessing.current_process()._config["keyway"] = _Worker()  # type: ignore[attr-defined]
