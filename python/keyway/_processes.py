"""What keyway needs to know of this process: its place in a job, and when it ends."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from keyway import _native

_IMPORTED_IN = os.getpid()


def export_target(path: str | os.PathLike[str]) -> _native.ExportTarget:
    """Where an export goes, with what is needed to keep it from replacing another process's."""
    rank_and_size = None
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        rank_and_size = distributed.get_rank(), distributed.get_world_size()
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = bool(multiprocessing and multiprocessing.parent_process())
    return _native.ExportTarget(path, rank_and_size, is_worker or os.getpid() != _IMPORTED_IN)


def watch_rank() -> None:
    """Notes the rank whenever PyTorch sets it, since mp.spawn puts none in the environment.

    Call it once torch.distributed.distributed_c10d has been imported.
    """
    c10d: Any = sys.modules["torch.distributed.distributed_c10d"]
    update = getattr(c10d, "_update_default_pg", None)
    if update is None:
        return

    @functools.wraps(update)
    def update_and_note(pg: Any) -> None:
        update(pg)
        if isinstance(pg, c10d.ProcessGroup):
            _native.note_rank(pg.rank(), pg.size())

    c10d._update_default_pg = update_and_note
    if c10d.is_initialized():
        _native.note_rank(c10d.get_rank(), c10d.get_world_size())


@functools.cache
def before_os_exit(finish: Callable[[], None]) -> None:
    """Makes os._exit() call `finish` first.

    That is how a forked child ends, such as a DataLoader's worker, and it runs no exit handlers.
    """
    exit_now = os._exit

    @functools.wraps(exit_now)
    def finish_and_exit(status: int) -> NoReturn:
        try:
            finish()
        finally:
            exit_now(status)

    os._exit = finish_and_exit
