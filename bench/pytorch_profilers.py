"""Measures keyway.profile beside torch.profiler.profile, on a model that is nearly all overhead."""

import argparse
import contextlib
import ctypes
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from pytorch_steps import Stepper, kibibytes, make_step, slowdown

# The options to record with, and the most that keyway may add as a share of what Kineto adds.
MODES = {
    "plain": ({}, 42),
    "shapes": ({"record_shapes": True}, 50),
    "stacks": ({"with_stack": True}, 30),
}
CASES = ["off"] + [f"{tool} {mode}" for mode in MODES for tool in ("keyway", "kineto", "floor")]


@contextlib.contextmanager
def empty_hook(needs_inputs: bool) -> Iterator[None]:
    """Installs callbacks that do nothing, to measure what PyTorch's hook costs by itself."""
    library = ctypes.CDLL(f"{sys.prefix}/empty_hook.so")
    handle = library.AddEmptyHook(needs_inputs)
    yield
    library.RemoveEmptyHook(handle)


def profiler(case: str) -> Any:
    """A context manager for one of CASES."""
    if case == "off":
        return contextlib.nullcontext()
    tool, mode = case.split()
    if tool == "floor":
        return empty_hook(mode == "shapes")
    if tool == "kineto":
        return torch.profiler.profile(**MODES[mode][0])
    import keyway

    options: dict[str, Any] = MODES[mode][0]
    return keyway.profile(**options)


def child(*words: str, prefix: tuple[str, ...] = ()) -> str:
    """Runs a part of this script in a process of its own."""
    command = [*prefix, sys.executable, __file__, "--part", *words]
    environment = os.environ | {"PYTHONHASHSEED": "0"}
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def time_recording(rounds: int) -> dict[str, list[float]]:
    """Thread CPU time for each step, with the cases in a new order in each round."""
    step = make_step()
    times: dict[str, list[float]] = {case: [] for case in CASES}
    for _ in range(rounds):
        for case in random.sample(CASES, len(CASES)):
            with profiler(case):
                step()  # Refills the caches that starting and stopping have emptied.
                start = time.thread_time()
                for _ in range(10):
                    step()
                times[case].append((time.thread_time() - start) / 10)
    return times


def run_for_callgrind() -> None:
    """Brackets three steps of each case with getppid(), at which callgrind saves its counts."""
    step = make_step()
    subprocess.run(["callgrind_control", "--instr=on", str(os.getpid())], check=True)
    # The first "off" is before keyway has been imported.
    for case in [*CASES, "off"]:
        with profiler(case):
            for _ in range(2):
                step()
            os.getppid()
            for _ in range(3):
                step()
            os.getppid()


def count_instructions() -> dict[str, float]:
    """Instructions for each step, on the thread that runs it."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--instr-atstart=no", "--dump-before=getppid", "--separate-threads=yes"]
        child(
            "callgrind",
            prefix=("valgrind", "--tool=callgrind", *options, f"--callgrind-out-file={folder}/c"),
        )
        dumps = [Path(folder, f"c.{2 * (i + 1)}-01").read_text() for i in range(len(CASES) + 1)]
    totals = [int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) / 3 for dump in dumps]
    return dict(zip([*CASES, "loaded"], totals, strict=True))


def finish_a_million(tool: str, output: str) -> dict[str, float]:
    """Records a million events, and times stopping together with the table or the export."""
    step = make_step()
    with profiler(f"{tool} plain") as sample:
        step()
    steps = 1_000_000 // len(sample.events())
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = kibibytes("VmRSS")
    with tempfile.TemporaryDirectory() as folder:
        with profiler(f"{tool} plain") as finished:
            for _ in range(steps):
                step()
            start = time.perf_counter()
        if output == "table":
            finished.key_averages().table(sort_by="self_cpu_time_total")
        else:
            finished.export_chrome_trace(f"{folder}/trace.json")
        seconds = time.perf_counter() - start
    return {"s": seconds, "MiB": (kibibytes("VmHWM") - before) / 1024}


def report_growth(label: str, *options: str) -> None:
    """The row for the peak memory of a run that is ten times as long as another."""
    peaks = []
    for seconds in (2, 20):
        stepper = Stepper("tiny", "-m", "keyway", *options)
        stepper.run(seconds)
        peaks.append(stepper.finish())
    growth = peaks[1] - peaks[0]
    met = "yes" if growth < 8 else "NO"
    row(f"{label}, memory at ten times the steps", f"{growth:+.1f} MiB", "", "", "flat", met)


def report_explaining() -> None:
    """The rows for `python -m keyway` with no option."""
    for model, turn, target in (("tiny", 0.1, 12), ("distilgpt2", 0.2, 3)):
        added = slowdown(model, "", turn)
        met = "yes" if 100 * added <= target else "NO"
        row(f"explaining, {model}", f"{added:+.1%}", "", "", f"at most {target}%", met)
    report_growth("explaining")


def report_sampling() -> None:
    """The rows for sample=10."""

    def shares(path: Path) -> dict[str, float]:
        times = re.findall(
            r'^keyway_self_seconds_total.*name="(.*?)".* (\S+)$', path.read_text(), re.MULTILINE
        )
        total = sum(float(own) for _, own in times)
        return {name: 100 * float(own) / total for name, own in times}

    added = slowdown("tiny", "sample=10", 0.02)
    row("sample=10, tiny", f"{added:+.1%}", "", "", "at most 2%", "yes" if added <= 0.02 else "NO")
    with tempfile.TemporaryDirectory() as folder:
        # The shares move with the machine's speed, so these two take turns as well.
        pair = [
            Stepper("tiny", "-m", "keyway", profile=f"metrics={folder}/{items}")
            for items in ("full", "sampled,sample=10")
        ]
        for each in 200 * pair:
            each.run(0.1)
        for each in pair:
            each.finish()
        full, sampled = shares(Path(folder, "full")), shares(Path(folder, "sampled"))
    error = max(
        abs(full[name] - sampled.get(name, 0)) for name in sorted(full, key=full.__getitem__)[-10:]
    )
    row(
        "sample=10, worst of the ten largest shares",
        f"{error:.1f} points off",
        "",
        "",
        "at most 2",
        "yes" if error <= 2 else "NO",
    )


def report_memory() -> None:
    """The rows for an allocation with its free, and for keyway's own memory under --memory."""
    script = str(Path(__file__).with_name("pytorch_memory.py"))

    def run(*words: str) -> list[float]:
        done = subprocess.run([sys.executable, *words], check=True, capture_output=True, text=True)
        return [float(word) for word in done.stdout.split()]

    off, ours, theirs = run(script)
    (watched,) = run("-m", "keyway", "--memory", script, "alone")
    most = max(80, (theirs - off) / 2)
    for label, ns in (("profile_memory", ours - off), ("--memory, with its line", watched - off)):
        cells = (f"+{ns:.0f} ns", f"+{theirs - off:.0f} ns", f"{ns / (theirs - off):.0%} of it")
        row(
            f"an allocation and its free, {label}",
            *cells,
            f"at most {most:.0f} ns",
            "yes" if ns <= most else "NO",
        )
    report_growth("--memory", "--memory")


def row(*cells: str) -> None:
    """Prints a row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)


def share_rows(measure: str, added: dict[str, float]) -> None:
    """Rows for what each profiler adds to a step, as a fraction of that step."""
    for mode, (_, target) in MODES.items():
        ours, theirs, floor = (added[f"{tool} {mode}"] for tool in ("keyway", "kineto", "floor"))
        ratio = f"{ours / theirs:.0%} of it; an empty hook is {floor / theirs:.0%}"
        met = "yes" if 100 * ours / theirs <= target else "NO"
        row(
            f"{measure}, {mode}", f"+{ours:.1%}", f"+{theirs:.1%}", ratio, f"at most {target}%", met
        )


def report_times(rounds: int) -> None:
    """The rows for the time that recording adds."""
    times = time_recording(rounds)
    added = {
        case: statistics.median(
            on / off - 1 for on, off in zip(times[case], times["off"], strict=True)
        )
        for case in CASES
    }
    share_rows("time", added)


def report_instructions() -> None:
    """The rows for the instructions that recording adds."""
    counts = count_instructions()
    added = {case: count / counts["off"] - 1 for case, count in counts.items()}
    share_rows("instructions", added)
    row(
        "instructions, loaded and unwatched",
        f"{added['loaded']:+.1%}",
        "",
        "",
        "none",
        "yes" if added["loaded"] < 0.0005 else "NO",
    )


def report_finishing(output: str, targets: dict[str, int]) -> None:
    """The rows for a million events: medians of three pairs of processes."""
    pairs = [[json.loads(child(tool, output)) for tool in ("keyway", "kineto")] for _ in range(3)]
    for unit, target in targets.items():
        ours, theirs = (statistics.median(pair[side][unit] for pair in pairs) for side in (0, 1))
        ratio = statistics.median(b[unit] / a[unit] for a, b in pairs)
        label = f"stop and {output}, {'time' if unit == 's' else 'peak memory'}"
        row(
            label,
            f"{ours:.4g} {unit}",
            f"{theirs:.4g} {unit}",
            f"{ratio:.1f}x better",
            f"at least {target}x",
            "yes" if ratio >= target else "NO",
        )


def main() -> None:
    """Prints the table."""
    parts: dict[str, Callable[[], None]] = {
        "time": lambda: report_times(args.rounds),
        "instructions": report_instructions,
        "explain": report_explaining,
        "sample": report_sampling,
        "memory": report_memory,
        "table": lambda: report_finishing("table", {"s": 200, "MiB": 30}),
        "export": lambda: report_finishing("export", {"s": 10}),
    }
    parser = argparse.ArgumentParser(prog="bench/pytorch", description=__doc__)
    parser.add_argument("--only", choices=list(parts), help="one group of rows")
    parser.add_argument("--rounds", type=int, default=300, help="for the times of recording")
    parser.add_argument("--part", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.part == ["callgrind"]:
        run_for_callgrind()
    elif args.part:
        print(json.dumps(finish_a_million(*args.part)))
    else:
        row("Case", "keyway", "torch.profiler", "Ratio", "Target", "Met")
        row(*["---"] * 6)
        for name in [args.only] if args.only else parts:
            parts[name]()


if __name__ == "__main__":
    main()
