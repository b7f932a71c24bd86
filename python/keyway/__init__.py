"""A light profiler for PyTorch. What `from torch.profiler import` gives, this does too.

    with keyway.profile(record_shapes=True) as p:
        model(x)
    print(p.key_averages().table(sort_by="self_cpu_time_total", row_limit=10))

Importing this package also makes the process obey KEYWAY_PROFILE, and gives it USDT probes. It does
not import PyTorch, and attaches to it whenever the program does.
"""

import sys
from typing import TYPE_CHECKING, Any

from keyway import _attach, _capture, _native
from keyway._attach import allow_attach
from keyway._events import Event, Events
from keyway._native import report_counter
from keyway._profile import profile
from keyway._rows import FunctionEvent, Rows
from keyway._statistics import statistics

if TYPE_CHECKING:
    from torch.profiler import (
        DeviceType,
        ExecutionTraceObserver,
        ProfilerAction,
        ProfilerActivity,
        kineto_available,
        record_function,
        schedule,
        supported_activities,
        tensorboard_trace_handler,
    )

__version__: str = _native.VERSION
__all__ = [
    "DeviceType",
    "Event",
    "Events",
    "ExecutionTraceObserver",
    "FunctionEvent",
    "ProfilerAction",
    "ProfilerActivity",
    "Rows",
    "allow_attach",
    "kineto_available",
    "profile",
    "record_function",
    "report_counter",
    "schedule",
    "statistics",
    "supported_activities",
    "tensorboard_trace_handler",
]


def __getattr__(name: str) -> Any:
    # The rest of __all__ is PyTorch's own, and works with keyway as it is. Names that a newer
    # PyTorch adds can be imported too, so that profile() can refuse them with advice.
    if name not in (*__all__, *getattr(sys.modules.get("torch.profiler"), "__all__", ())):
        raise AttributeError(f"module 'keyway' has no attribute {name!r}")
    import torch.profiler

    return getattr(torch.profiler, name)


_capture.cover_the_run()
_attach.when_torch_is_imported()
