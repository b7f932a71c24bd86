"""Loads the PyTorch adapter, keyway._torch.

The adapter must be loaded after PyTorch, and must have been built for exactly that version.
"""

import atexit
import importlib.util
import runpy
import sys
import threading
import warnings
from pathlib import Path

from _keyway_follow import after_import
from keyway import _native

_lock = threading.RLock()
_attached = False


def check_version() -> None:
    """Raises RuntimeError unless the adapter was built for the installed PyTorch.

    This does not import PyTorch.
    """
    if "torch" in sys.modules:
        version = sys.modules["torch"].__version__
    elif (spec := importlib.util.find_spec("torch")) and spec.origin:
        version = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["__version__"]
    else:
        raise RuntimeError(f"keyway needs PyTorch. Install torch=={_native.TORCH_VERSION}.")
    # What follows a plus sign names the build, such as "cpu" or "cu130".
    if str(version).partition("+")[0] != _native.TORCH_VERSION:
        raise RuntimeError(
            f"keyway was built for PyTorch {_native.TORCH_VERSION}, and cannot serve PyTorch "
            f"{version}. Reinstall keyway with pip install --no-build-isolation --no-cache-dir."
        )


def attach() -> None:
    """Imports PyTorch and attaches to it, or raises RuntimeError."""
    global _attached
    check_version()
    importlib.import_module("torch")
    with _lock:
        if _attached:
            return
        try:
            from keyway import _torch
        except ImportError as error:
            raise RuntimeError(
                f"keyway cannot load its adapter into this build of PyTorch ({error}). "
                "Reinstall keyway with pip install --no-build-isolation --no-cache-dir."
            ) from error
        _torch.attach()
        atexit.register(_torch.stop_reading_stacks)
        _attached = True


def _attach_or_warn() -> None:
    try:
        attach()
    except RuntimeError as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=1)


def when_torch_is_imported() -> None:
    """Attaches now if PyTorch has been imported, and otherwise when it is.

    If attaching fails, this warns, and PyTorch runs without being profiled.
    """
    after_import("torch", _attach_or_warn)
