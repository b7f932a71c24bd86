"""Measures the reading of .pftrace files: streams.py KEYWAY_TRACE LONG_STREAM.

It needs 6 GB in the temporary folder.
"""

import statistics
import subprocess
import sys
import tempfile

from reader import measure

CAPPED = ["prlimit", f"--as={1 << 30}"]


def show(label: str, runs: list[tuple[float, int]]) -> None:
    """Prints the median time and the peak memory."""
    seconds = statistics.median(run[0] for run in runs)
    print(f"{label}: {seconds:.2f} s, {max(run[1] for run in runs) / 2**20:.0f} MiB", flush=True)


def main(tool: str, writer: str) -> None:
    """Compares the formats on the same events, and then reads longer streams under a cap."""
    with tempfile.TemporaryDirectory() as folder:
        stream = f"{folder}/stream.pftrace"
        files = {"JSON": f"{folder}/t.json", "export": f"{folder}/t.pftrace", "stream": stream}
        subprocess.run([writer, stream, "2000000"], check=True)
        for name in ("JSON", "export"):
            subprocess.run([tool, "convert", stream, files[name]], check=True)
        rounds = [[measure([tool, "summary", path]) for path in files.values()] for _ in range(5)]
        for i, name in enumerate(files):
            show(f"summary of 2 million, {name}", [each[i] for each in rounds])
        for millions in (20, 200):
            show(f"writing {millions} million", [measure([writer, stream, f"{millions}000000"])])
            show("  summary", [measure([*CAPPED, tool, "summary", stream])])
            cut = [tool, "convert", "--time-ms=3000-3100", stream, files["JSON"]]
            show("  convert --time-ms", [measure([*CAPPED, *cut])])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
