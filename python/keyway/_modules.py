"""Watches the calls of PyTorch's modules, for their names and for a program's steps.

Every call goes through one function, and sys.monitoring tells of that function alone. Unlike a hook
on a module, this breaks no compiled graph and turns off no fused path.
"""

import _thread
import sys
from typing import Any

from keyway import _native

_lock = _thread.RLock()
_watchers: dict[int, bool] = {}  # By id, whether each needs every module's name to be right.
_tool: int | None = None


def watch(watcher: object, *, is_exact: bool) -> bool:
    """Watches until unwatch(watcher). Returns False if that cannot be done."""
    global _tool
    monitoring: Any = getattr(sys, "monitoring", None)
    with _lock:
        if _tool is None:
            # The other ids are meant for debuggers, coverage tools, profilers and optimizers.
            free = [tool for tool in (4, 3) if monitoring and monitoring.get_tool(tool) is None]
            if not free:
                return False
            _tool = free[0]
            monitoring.use_tool_id(_tool, "keyway")
            monitoring.register_callback(_tool, monitoring.events.PY_START, _native.on_module_call)
        _watchers[id(watcher)] = is_exact
        _update()
    return True


def unwatch(watcher_id: int) -> None:
    """Undoes watch() for the object that has, or had, this id."""
    with _lock:
        if _watchers.pop(watcher_id, None) is not None:
            _update()


def _update() -> None:
    monitoring: Any = sys.monitoring  # type: ignore[attr-defined,unused-ignore]
    code = sys.modules["torch"].nn.Module._wrapped_call_impl.__code__
    _native.watch_modules(id(code), any(_watchers.values()))
    monitoring.set_local_events(_tool, code, monitoring.events.PY_START if _watchers else 0)
