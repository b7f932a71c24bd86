"""Makes an event of each of torch.compile's compilations, for which PyTorch has none."""

import os
import sys
from types import FrameType
from typing import Any

from keyway import _native

_open: list[_native.EventToken] = []


def _name() -> str:
    # Dynamo tells its callbacks neither the function nor the reason, but its own frame has both.
    frame: FrameType | None = sys._getframe()
    while frame is not None and not (
        frame.f_code.co_name == "_compile" and frame.f_code.co_filename.endswith("convert_frame.py")
    ):
        frame = frame.f_back
    code = frame.f_locals.get("code") if frame else None
    if frame is None or code is None:
        return "[compile] a backward graph or a kernel"
    file = os.path.basename(code.co_filename)  # noqa: PTH119  # pathlib is slow to import.
    function = f"{file}({code.co_firstlineno}): {code.co_name}"
    reason = frame.f_locals.get("recompile_reason")
    if not reason:
        return f"[compile] {function}"
    # It is the id of the compiled code, the guard that failed, and then a comment on its source.
    guard = str(reason).partition(": ")[2].partition("  #")[0].partition("\n")[0] or str(reason)
    return f"[recompile] {function}, because this no longer holds: {guard.strip()[:120]}"


def watch() -> None:
    """Call it once torch._dynamo.callback has been imported."""
    handler = sys.modules["torch._dynamo.callback"].callback_handler
    # An older PyTorch does not always say when a compilation has ended.
    if not hasattr(handler, "install_callbacks"):
        return
    run_start, run_end = handler.run_start_callbacks, handler.run_end_callbacks

    def start(*arguments: Any) -> None:
        if _native.wants_events():
            _open.append(_native.begin_scope(_name().encode(errors="replace").decode()))
        run_start(*arguments)

    def end(*arguments: Any) -> None:
        if _open:
            _native.end_event(_open.pop())
        run_end(*arguments)

    # Registered callbacks would be forgotten at torch.compiler.reset().
    handler.run_start_callbacks, handler.run_end_callbacks = start, end
