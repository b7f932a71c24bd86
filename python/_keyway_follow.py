"""Follows a profiled program into its Python children.

keyway.pth calls follow() as Python starts, in a process whose parent has KEYWAY_PROFILE in force.
This module stands outside the package and imports almost nothing, so that a child which never
imports PyTorch never loads keyway.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _AfterImport:
    """A finder that finds nothing itself, and calls a function once a module has been imported."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path and module.__name__ == name:
                sys.meta_path.remove(self)
                self._then()

        spec.loader.exec_module = execute_and_call  # type: ignore[method-assign]
        return spec


def after_import(name: str, then: Callable[[], None]) -> None:
    """Calls `then` now if the module has been imported, and otherwise when it has been.

    Importing PyTorch any sooner would change a program that first sets variables such as
    OMP_NUM_THREADS, which PyTorch reads as it loads.
    """
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _AfterImport(name, then))


def _import_keyway() -> None:
    try:
        __import__("keyway")
    except Exception as error:  # Whatever is wrong with keyway, the child must run.
        print(f"keyway: a child process is not profiled: {error}", file=sys.stderr)


def follow() -> None:
    """Loads keyway, and so joins the parent's run, if this process imports PyTorch."""
    after_import("torch", _import_keyway)
