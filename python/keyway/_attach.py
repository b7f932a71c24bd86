"""Loads the PyTorch adapter, keyway._torch.

The adapter must be loaded after PyTorch, and must have been built for exactly that version.
"""

import atexit
import importlib.abc
import importlib.machinery
import importlib.util
import runpy
import sys
import threading
import types
import warnings
from collections.abc import Sequence
from pathlib import Path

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


class _AfterTorch(importlib.abc.MetaPathFinder):
    """Attaches when `import torch` has finished.

    Importing PyTorch any sooner would change a program that first sets variables such as
    OMP_NUM_THREADS, which PyTorch reads as it loads.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_attach(module: types.ModuleType) -> None:
            execute(module)
            if self in sys.meta_path and module.__name__ == name:
                sys.meta_path.remove(self)
                _attach_or_warn()

        spec.loader.exec_module = execute_and_attach  # type: ignore[method-assign]
        return spec


def when_torch_is_imported() -> None:
    """Attaches now if PyTorch has been imported, and otherwise when it is.

    If attaching fails, this warns, and PyTorch runs without being profiled.
    """
    if "torch" in sys.modules:
        _attach_or_warn()
    else:
        sys.meta_path.insert(0, _AfterTorch())
