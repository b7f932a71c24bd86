"""Times `keyway-trace summary` against Python's json.load alone: reader.py KEYWAY_TRACE [TRACE].

Without a trace, it makes one of a million operator events, laid out as Kineto's are.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EVENT = """  {{
    "ph": "X", "cat": "cpu_op", "name": "aten::op{name}", "pid": 10426, "tid": 10426,
    "ts": {ts:.3f}, "dur": {dur:.3f},
    "args": {{
      "External id": {i},"Record function id": 0, "Ev Idx": {i}
    }}
  }}"""


def write_trace(path: Path) -> None:
    """Writes a million events, nested four deep."""
    with path.open("w") as out:
        out.write('{"schemaVersion": 1, "traceEvents": [\n')
        for i in range(1_000_000):
            depth = i % 4
            ts = 7310184159296.504 + i // 4 * 10 + depth
            out.write(",\n" * (i > 0) + EVENT.format(i=i, name=i % 97, ts=ts, dur=9 - 2 * depth))
        out.write("\n]}\n")


def measure(command: list[str]) -> tuple[float, int]:
    """One run's seconds and peak bytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def compare(tool: str, trace: str) -> None:
    """Prints the medians of three alternating runs."""
    # The script exits without freeing what it loaded, so that only the loading is timed.
    load = "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)"
    commands = [[tool, "summary", trace], [sys.executable, "-c", load, trace]]
    rounds = [[measure(command) for command in commands] for _ in range(3)]
    ours, python = (statistics.median(each[i][0] for each in rounds) for i in (0, 1))
    memory = max(each[0][1] for each in rounds)
    size = Path(trace).stat().st_size
    print(f"keyway-trace {ours:.2f} s, json.load {python:.2f} s: {python / ours:.1f}x")
    print(f"peak memory {memory / 1e6:.0f} MB, {memory / size:.2f}x the file's {size / 1e6:.0f} MB")


def main() -> None:
    """Runs the comparison."""
    if len(sys.argv) == 3:
        compare(sys.argv[1], sys.argv[2])
    elif len(sys.argv) == 2:
        with tempfile.TemporaryDirectory() as folder:
            write_trace(Path(folder) / "trace.json")
            compare(sys.argv[1], f"{folder}/trace.json")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
