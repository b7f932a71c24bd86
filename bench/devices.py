"""Times `keyway-trace devices` against HolisticTraceAnalysis: devices.py KEYWAY_TRACE FOLDER.

Run it with a Python that has HTA. It also compares the peak memory of `summary` for a thousand
ranks, each a copy of the folder's first trace, with that for one.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hta.trace_analysis import TraceAnalysis


def seconds_for_keyway(tool: str, folder: str) -> float:
    """Times the whole keyway-trace process, including its start-up."""
    start = time.perf_counter()
    subprocess.run([tool, "devices", folder], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def seconds_for_hta(folder: str) -> float:
    """Times HTA's analysis alone, without Python's start-up or the imports."""
    start = time.perf_counter()
    analysis = TraceAnalysis(trace_dir=folder, include_last_profiler_step=True)
    analysis.get_temporal_breakdown(visualize=False)
    analysis.get_comm_comp_overlap(visualize=False)
    return time.perf_counter() - start


def peak_mib(tool: str, trace: Path, ranks: int) -> float:
    """The peak memory of `summary` for `ranks` copies of a trace.

    GNU time measures it, because a direct child of this process would inherit this process's peak.
    """
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(ranks):
            Path(folder, f"{rank}{''.join(trace.suffixes)}").symlink_to(trace)
        command = ["time", "-f%M", tool, "summary", folder]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
    return int(done.stderr.split()[-1]) / 1024


def main() -> None:
    """Prints the medians of five alternating runs."""
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    tool, folder = sys.argv[1:]
    pairs = [(seconds_for_keyway(tool, folder), seconds_for_hta(folder)) for _ in range(5)]
    ours, theirs = (statistics.median(pair[side] for pair in pairs) for side in (0, 1))
    print(f"keyway-trace {ours:.3f} s, HTA {theirs:.3f} s: {theirs / ours:.1f}x")
    one, many = (
        peak_mib(tool, min(Path(folder).resolve().iterdir()), ranks) for ranks in (1, 1000)
    )
    print(f"one rank {one:.1f} MiB, a thousand {many:.1f} MiB: {many / one:.1f}x")


if __name__ == "__main__":
    main()
