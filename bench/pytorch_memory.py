"""Measures what following PyTorch's memory costs. bench/pytorch --only memory runs it."""

import contextlib
import random
import statistics
import sys
import time
from typing import Any

import torch

import keyway

CALLS = 5000


def added_by_allocating() -> float:
    """The nanoseconds that a storage of 400 bytes takes to make and free, beyond an empty one."""
    times = []
    for size in (400, 0):
        start = time.thread_time_ns()
        for _ in range(CALLS):
            torch.UntypedStorage(size)
        times.append(time.thread_time_ns() - start)
    return (times[0] - times[1]) / CALLS


def main() -> None:
    """Prints the median for each profiler, or with "alone" for whatever is already running."""
    profilers: dict[str, Any] = {"off": contextlib.nullcontext}
    if sys.argv[1:] != ["alone"]:
        profilers["keyway"] = lambda: keyway.profile(profile_memory=True)
        profilers["kineto"] = lambda: torch.profiler.profile(profile_memory=True)
    times: dict[str, list[float]] = {name: [] for name in profilers}
    for _ in range(41):
        for name in random.sample(list(profilers), len(profilers)):
            with profilers[name]():
                added_by_allocating()  # Refills the caches that starting has emptied.
                times[name].append(added_by_allocating())
    print(*(statistics.median(each) for each in times.values()))


if __name__ == "__main__":
    main()
