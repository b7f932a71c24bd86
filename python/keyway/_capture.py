"""Makes KEYWAY_PROFILE cover a Python program's whole tree of processes, however each one ends."""

import atexit
import functools
import os
import sys
from collections.abc import Callable

from _keyway_follow import after_import
from keyway import _native, _processes


class _ImportsKeyway:
    """Unpickling this imports keyway."""

    def __reduce__(self) -> tuple[Callable[[], "_ImportsKeyway"], tuple[()]]:
        return _ImportsKeyway, ()


def _follow_spawned_workers() -> None:
    # keyway.pth brings keyway into Python children, but Python reads that file only if keyway is
    # installed in a site folder. This serves `multiprocessing` wherever it is installed: each
    # Process copies its parent's configuration, and a spawned one is sent it.
    sys.modules["multiprocessing"].current_process()._config["keyway"] = _ImportsKeyway()


def _finish_terminated_workers() -> None:
    # Persistent DataLoader workers are ended by SIGTERM, for which PyTorch installs a handler that
    # exits at once.
    signal_handling = sys.modules.get("torch.utils.data._utils.signal_handling")
    if signal_handling is None:
        return
    install_handlers = signal_handling._set_worker_signal_handlers

    def install_handlers_and_keyways() -> None:
        install_handlers()
        _native.finish_capture_before_sigterm()

    signal_handling._set_worker_signal_handlers = install_handlers_and_keyways  # type: ignore[attr-defined]


@functools.cache
def _cover_the_run() -> None:
    if run := _native.run_variable():
        os.environb[b"KEYWAY_RUN"] = run
    # After Ctrl-C, Python kills itself with SIGINT, and never calls C's exit(). The capture must
    # finish after `multiprocessing` has ended the workers, and exit handlers run latest first.
    if "multiprocessing.util" in sys.modules:
        _native.finish_capture_after_python()
    else:
        atexit.register(_native.finish_capture)
    _processes.before_os_exit(_native.finish_capture)
    after_import("multiprocessing", _follow_spawned_workers)
    after_import("torch", _finish_terminated_workers)


def cover_the_run() -> None:
    """Does nothing unless a capture has started, and nothing more when it is called again."""
    if _native.is_capturing():
        _cover_the_run()
