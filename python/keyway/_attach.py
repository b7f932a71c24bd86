"""Attaches to PyTorch, once the self-tests have shown what can be read."""

import _thread
import atexit
import functools
import sys
import warnings
from typing import Any

from _keyway_follow import after_import
from keyway import _allocations, _modules, _native, _processes

_lock = _thread.RLock()
# None until attach() has run. Then, why each of "operators", "shapes" and "stacks" is off, if it
# is.
_problems: dict[str, str] | None = None


def attach(*, shapes: bool = False, stacks: bool = False) -> None:
    """Imports PyTorch and attaches to it, or raises RuntimeError.

    It warns if the caller wants shapes or stacks that cannot be had.
    """
    global _problems
    try:
        import torch
    except ImportError as error:
        raise RuntimeError(f"keyway needs PyTorch 2.5 or later, and {error}.") from error
    with _lock:
        if _problems is None:
            _problems = _test_and_attach(torch)
    if "operators" in _problems:
        raise RuntimeError(_problems["operators"])
    for feature, is_wanted in (("shapes", shapes), ("stacks", stacks)):
        if is_wanted and feature in _problems:
            warnings.warn(_problems[feature], RuntimeWarning, stacklevel=3)


def allow_attach(*, stall_seconds: float = 0) -> None:
    """Lets `keyway-trace top`, `dump` and `record` look at this process, from now until it ends.

    It keeps statistics on. With `stall_seconds`, a dump goes to stderr whenever no operator has
    begun or ended for that long.
    """
    offer_stacks()
    _native.allow_attach(stall_seconds, True)


@functools.cache
def offer_stacks() -> Exception | None:
    """Proves how Python's frames are read, which needs no PyTorch. Returns why that has failed."""
    from keyway import _python_layout

    try:
        _python_layout.prove_and_enable()
    except Exception as error:  # A change in Python can raise anything.
        return error
    atexit.register(_native.set_stacks_readable, False)
    _native.offer_stacks_to_sampler()
    return None


def has_stacks() -> bool:
    """Whether Python's frames have passed the self-test."""
    return _problems is not None and "stacks" not in _problems


def _test_and_attach(torch: Any) -> dict[str, str]:
    from keyway import _compiles, _torch_layout

    def problem(feature: str, subject: str, cause: object) -> dict[str, str]:
        advice = "A newer keyway may serve it."
        return {feature: f"keyway cannot record {feature} on {subject}: {cause}. {advice}"}

    pytorch = f"PyTorch {getattr(torch, '__version__', 'of no known version')}"
    try:
        layout = _torch_layout.learn(torch)
    except Exception as error:  # A change in PyTorch can raise anything.
        return problem("operators", pytorch, error)
    problems = {} if layout.dtypes else problem("shapes", pytorch, layout.why_no_inputs)
    if cause := offer_stacks():
        problems |= problem("stacks", f"Python {sys.version.split()[0]}", cause)
    _native.attach(layout.numbers, layout.dtypes)
    after_import("torch._dynamo.callback", _compiles.watch)
    after_import("torch.distributed.distributed_c10d", _processes.watch_rank)
    if _native.is_explaining():
        _give_way_to_profiler(torch)
    if "stacks" not in problems:
        _watch_optimizers(torch)
        if _native.is_explaining():
            _modules.watch(_native, is_exact=False)
        if _native.is_capturing_memory():
            _native.note_parameters(torch.nn.Parameter, torch._C.DisableTorchFunction)
            _modules.watch(_native, is_exact=True)
    if _native.is_capturing_memory():
        _allocations.watch(_native)
    return problems


def _give_way_to_profiler(torch: Any) -> None:
    # Each of PyTorch's profilers calls this just before Kineto takes CUPTI, which has one user.
    module = torch.autograd.profiler
    if prepare := getattr(module, "_prepare_profiler", None):

        def give_way_and_prepare(*arguments: Any, **keywords: Any) -> Any:
            _native.give_up_device()
            return prepare(*arguments, **keywords)

        module._prepare_profiler = give_way_and_prepare


def _watch_optimizers(torch: Any) -> None:
    # Without this, optimizers are told apart by the names of their classes.
    if wrap := getattr(torch.optim.Optimizer, "profile_hook_step", None):
        code = wrap(_watch_optimizers).__code__
        if code.co_varnames[:1] == ("args",):
            _native.watch_optimizers(id(code))


def _attach_or_warn() -> None:
    try:
        attach(
            shapes=_native.wants_shapes(),
            stacks=_native.wants_stacks()
            or _native.is_explaining()
            or _native.is_capturing_memory(),
        )
    except RuntimeError as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=1)


def when_torch_is_imported() -> None:
    """Attaches now if PyTorch has been imported, and otherwise when it is.

    If attaching fails, this warns, and PyTorch runs without being profiled.
    """
    after_import("torch", _attach_or_warn)
