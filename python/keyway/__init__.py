"""A light profiler for PyTorch.

    with keyway.profile(record_shapes=True) as p:
        model(x)
    print(p.key_averages().table(sort_by="self_cpu_time_total", row_limit=10))

Importing this package also makes the process obey KEYWAY_PROFILE, and gives it USDT probes. It does
not import PyTorch, and attaches to it whenever the program does.
"""

from keyway import _attach, _capture
from keyway._native import FunctionEvent, report_counter
from keyway._profile import profile
from keyway._rows import Rows
from keyway._statistics import statistics

__all__ = ["FunctionEvent", "Rows", "profile", "report_counter", "statistics"]

_capture.cover_the_run()
_attach.when_torch_is_imported()
