"""Keeps the hooks in PyTorch's allocators for as long as anything wants them."""

import _thread
import contextlib
import gc
import os
import sys
import warnings
from typing import Any

from keyway import _native

_lock = _thread.RLock()
_watchers: set[int] = set()  # By id.
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def watch(watcher: object) -> None:
    """Reports allocations until unwatch(). It warns of an allocator that fails the self-test."""
    from keyway._torch_layout import plain_dispatch

    torch = sys.modules["torch"]
    with _lock:
        is_first = not _watchers
        _watchers.add(id(watcher))
        if not is_first:
            return
        on_cpu, on_cuda = _native.hook_allocators()
        with plain_dispatch(torch):
            on_cpu = on_cpu and _sees_a_block_come_and_go(torch)
            if on_cpu:
                _count_earlier_blocks(torch)
    # Allocating on a GPU would start CUDA, so those hooks are only known to be in place.
    has_gpus = torch.version.cuda or torch.version.hip
    for device, works in (("CPU", on_cpu), ("GPU", on_cuda or not has_gpus)):
        if not works:
            warnings.warn(
                f"keyway cannot record {device} memory on PyTorch {torch.__version__}: its "
                "allocator is not where keyway looks for it. A newer keyway may serve it.",
                RuntimeWarning,
                stacklevel=3,
            )


def unwatch(watcher_id: int) -> None:
    """Undoes watch() for the object that has, or had, this id."""
    with _lock:
        if watcher_id in _watchers:
            _watchers.remove(watcher_id)
            if not _watchers:
                _native.unhook_allocators()


def begin_cycle(watcher: object) -> None:
    """As torch.profiler does, ignores the frees of what is live now, unless others need them."""
    with _lock:
        if _watchers == {id(watcher)}:
            _native.make_all_blocks_earlier()


def _sees_a_block_come_and_go(torch: Any) -> bool:
    sample = torch.UntypedStorage(12, device="cpu")
    address = sample.data_ptr()
    is_seen = _native.size_of_block(address) == 12
    del sample
    return is_seen and _native.size_of_block(address) != 12


def _count_earlier_blocks(torch: Any) -> None:
    # This cannot find a tensor that only C++ holds, such as one that is saved for backward.
    plain = {id(torch.Tensor), id(torch.nn.Parameter)}
    tensors = [each for each in gc.get_objects() if id(type(each)) in plain]
    gradients = [each.grad for each in tensors if each.is_leaf and type(each.grad) is torch.Tensor]
    for tensor in tensors + gradients:
        # Sparse tensors, and those of a transform, have no storage.
        with contextlib.suppress(RuntimeError):
            storage = tensor.untyped_storage()
            # What cannot be resized is not the allocator's, but a file's or NumPy's.
            if tensor.is_cpu and storage.resizable():
                _native.add_earlier_block(storage.data_ptr(), storage.nbytes())
