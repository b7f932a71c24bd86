"""Times `keyway-trace summary` against Python's json.load alone: reader.py KEYWAY_TRACE TRACE."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def measure(command: list[str]) -> tuple[float, int]:
    """One run's seconds and peak bytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    """Prints the medians of three alternating runs."""
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    tool, trace = sys.argv[1:]
    # It leaves without freeing what it loaded, so that only the loading counts.
    load = "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)"
    commands = [[tool, "summary", trace], [sys.executable, "-c", load, trace]]
    rounds = [[measure(command) for command in commands] for _ in range(3)]
    ours, python = (statistics.median(each[i][0] for each in rounds) for i in (0, 1))
    memory = max(each[0][1] for each in rounds)
    size = Path(trace).stat().st_size
    print(f"keyway-trace {ours:.2f} s, json.load {python:.2f} s: {python / ours:.1f}x")
    print(f"peak memory {memory / 1e6:.0f} MB, {memory / size:.2f}x the file's {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
