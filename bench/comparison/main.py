"""Measures keyway beside PyTorch and Tracy, and prints the medians and their ratios."""

import argparse
import re
import statistics
import sys
import time
from pathlib import Path

from chart import bar_chart
from measure import Bench, Round
from rows import ROWS, Row

Cases = tuple[str, ...]

# In each round, a quick row is measured again and again for this long.
SECONDS_A_ROW = 3


def case_of(name: str) -> str:
    """The benchmark case that produces a measurement: its name without any counter suffix."""
    return re.sub(r"/(bytes\w*|\w+_s|lost_events)$", "", name)


def measure(bench: Bench, case: str) -> Round:
    """Runs one case."""
    program, name = case.split("/", 1)
    if name == "Kernels":
        return bench.compile_kernels()
    if name.startswith("Compile"):
        return bench.compile(program, int(name.removeprefix("Compile")))
    return bench.run(program, name)


def cases_of(row: Row) -> Cases:
    """The runs that a row needs."""
    return tuple(case_of(name) for name in (row.ours, row.other) if name)


def measure_round(bench: Bench, samples: dict[Cases, list[Round]]) -> None:
    """Adds samples for each row. Its two sides run back to back, since a machine's speed drifts."""
    for cases, taken in samples.items():
        deadline = time.monotonic() + SECONDS_A_ROW
        while time.monotonic() < deadline:
            taken.append({k: v for case in cases for k, v in measure(bench, case).items()})


def show(name: str, value: float) -> str:
    """A measurement with its unit."""
    if "/bytes" in name:
        return f"{value:,.0f} B"
    if name.endswith("_events"):
        return f"{value:,.0f}"
    ns = value * 1e9 if name.endswith("_s") else value
    size, unit = next(
        u for u in ((1e9, "s"), (1e6, "ms"), (1e3, "us"), (0, "ns")) if ns >= 0.9995 * u[0]
    )
    return f"{ns / (size or 1):.3g} {unit}"


def report(row: Row, samples: list[Round]) -> tuple[list[str], float | None]:
    """A row's cells, and its ratio if it has one: the median of the samples' own ratios."""
    ours = statistics.median(each[row.ours] for each in samples)
    if row.other is not None and row.other not in samples[0]:
        return [row.label, show(row.ours, ours), f"{row.other_label}: not run", "", "", ""], None
    pairs = [(each[row.ours], each[row.other] if row.other else 1) for each in samples]
    other = statistics.median(theirs for _, theirs in pairs)
    ratio = statistics.median(a / b if row.is_cost else b / a for a, b in pairs)
    cells = [row.label, show(row.ours, ours), "", "", "", ""]
    if row.other:
        cells[2] = f"{row.other_label}: {show(row.other, other)}"
        cells[3] = f"{ratio:.2f}x the cost" if row.is_cost else f"{ratio:.1f}x better"
    if row.target is not None:
        limit = "at most" if row.is_cost else "at least"
        cells[4] = f"{limit} " + (f"{row.target:g}x" if row.other else show(row.ours, row.target))
        cells[5] = "yes" if (ratio <= row.target if row.is_cost else ratio >= row.target) else "NO"
    return cells, ratio


def main() -> None:
    """Runs the comparison."""
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how many to take the median of")
    parser.add_argument("--only", default="", metavar="REGEX", help="only rows that match")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the ratios")
    args = parser.parse_args()
    rows = [row for row in ROWS if re.search(args.only, row.label)]
    if not rows or args.rounds < 1:
        parser.error("there is nothing to measure")

    print("Building...", file=sys.stderr)
    bench = Bench()
    bench.build()
    samples: dict[Cases, list[Round]] = {cases_of(row): [] for row in rows}
    for number in range(args.rounds):
        print(f"Round {number + 1} of {args.rounds}...", file=sys.stderr)
        measure_round(bench, samples)

    reports = [report(row, samples[cases_of(row)]) for row in rows]
    table = [["Case", "keyway", "Compared with", "Ratio", "Target", "Met"]]
    table += [cells for cells, _ in reports]
    widths = [max(len(cell) for cell in column) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")

    if args.chart:
        bars = [
            (f"{row.label} ({row.other_label})", ratio)
            for row, (_, ratio) in zip(rows, reports, strict=True)
            if ratio and not row.is_cost
        ]
        args.chart.write_text(bar_chart("How many times better than the peer", bars))


if __name__ == "__main__":
    main()
